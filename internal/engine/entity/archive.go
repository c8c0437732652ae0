package entity

import (
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Closable is implemented by Rules whose entities come to an end, and can then be archived.
type Closable[S any] interface {
	// Tombstone reports whether the history is closed, and gives the facts that must outlast it. Evolve
	// must be able to build a state from that event alone.
	Tombstone(state S) (events.Archived, bool)
}

// maxArchivedUIDs keeps a name's tombstone well within a commit.
const maxArchivedUIDs = 10_000

// TombstoneOf gives the tombstone of a name that has had these UIDs, the oldest first.
func TombstoneOf(uids []string) events.Archived {
	return events.Archived{UIDs: uids[max(0, len(uids)-maxArchivedUIDs):]}
}

// Tombstone gives the entity's tombstone, if its history is closed.
func (f Fold[S]) Tombstone(rules Rules[S]) (events.Archived, bool) {
	closable, can := rules.(Closable[S])
	if !can || f.Quarantine != "" || f.Seq == 0 {
		return events.Archived{}, false
	}
	return closable.Tombstone(f.State)
}

// Archive has an entity commit a tombstone, if its history is closed and ends by Through. The commits
// before the answer's Seq may then be purged.
type Archive struct {
	Key     events.Key
	Through uint64
}

// To implements reactor.Message.
func (m Archive) To() reactor.Address { return m.Key }

func (f Fold[S]) archive(rules Rules[S], through uint64, now time.Time) (Decision, error) {
	tombstone, closed := f.Tombstone(rules)
	switch {
	case f.Archived():
		return Decision{}, nil
	case !closed || f.Seq > through:
		return Decision{}, commands.Refuse(commands.Conflict, "%s has gone on since it was archived", f.Key)
	}
	tombstone.Receipts = f.freshReceipts(now)
	return Record(tombstone), nil
}
