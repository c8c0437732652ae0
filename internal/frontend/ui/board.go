package ui

import (
	"context"
	"sync"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/system/bell"
)

// A link is one connection to the controller, and ends with it.
type link struct {
	life    context.Context
	client  *client.Client
	history archive.Joined
}

// A status tells the page whether its data is complete and current.
type status struct {
	// Lost says why there is no connection.
	Lost string `json:"lost"`
	// Loading holds while the log is read up to its end, of which Percent is done.
	Loading bool     `json:"loading"`
	Percent uint64   `json:"percent"`
	Notices []string `json:"notices,omitempty"`
}

// A snapshot is all that there is to show. Nothing in it is changed in place, except the charges of its lanes.
type snapshot struct {
	status status
	link   *link
	clock  clock
	// log is raised each time that another log is found, as after a restore.
	log int
	// priced is set once the setting prices has been seen, which changes the charges of every open cell.
	priced bool
	// While log and start stay the same, changes only grow.
	start   moment
	changes []change
}

// A board passes the follower's latest snapshot to any number of readers.
type board struct {
	mu      sync.Mutex
	now     snapshot
	changed bell.Bell
}

func (b *board) update(edit func(*snapshot)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	edit(&b.now)
	b.changed.Ring()
}

// read also gives a channel that the next update closes.
func (b *board) read() (snapshot, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.now, b.changed.Rung()
}
