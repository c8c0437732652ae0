package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/durable"
	"github.com/cellactor/cellactor/internal/provider/fake"
)

// markEvery is how much of the log's end can be lost unseen, if the controller is killed too.
const markEvery = time.Second

// A reading looks for damage in a log that is being replayed.
type reading struct {
	Last uint64
	// Missing is the highest sequence that was passed over, and Changed the first commit that fails its CRC.
	Missing, Changed uint64
	// Restored is the time of the last restore, which has settled whatever came before it.
	Restored time.Time
}

func (r *reading) add(record events.Record) {
	if record.Seq > r.Last+1 {
		r.Missing = record.Seq - 1
	}
	if r.Last = record.Seq; r.Changed == 0 && !events.Intact(record.Data) {
		r.Changed = record.Seq
	}
	if record.Key != events.ClusterKey {
		return
	}
	if commit, err := events.Decode(record.Seq, record.Data); err == nil && len(commit.Events) > 0 {
		if _, restored := commit.Events[0].(events.Restored); restored {
			*r = reading{Last: r.Last, Restored: commit.Time}
		}
	}
}

// A mark is what the data directory remembers of the log.
type mark struct {
	Cluster  string    `json:"cluster"`
	Restored time.Time `json:"restored,omitzero"`
	Seq      uint64    `json:"seq"`
	Cells    int       `json:"cells"`
	// Standby says that the cells have not been counted.
	Standby bool `json:"standby,omitempty"`
}

func (c *Controller) lastMark() (seen mark) {
	if text, err := os.ReadFile(c.Dir.Seen()); err == nil && json.Unmarshal(text, &seen) != nil {
		c.Log.Warn("it cannot be told whether the log has lost its end, since a file is damaged", "file", c.Dir.Seen())
	}
	return seen
}

// checkSameLog comes before the data directory is pointed at a cluster.
func (c *Controller) checkSameLog(context.Context) error {
	c.seen = c.lastMark()
	had := fmt.Sprintf("had %d cells", c.seen.Cells)
	switch {
	case c.seen.Cluster == c.events.ClusterID() || c.seen.Cells == 0 && !c.seen.Standby:
		return nil
	case c.seen.Standby:
		had = "may have cells"
	}
	return fmt.Errorf("the last log of this data directory %s, which this one, a new or another log, would never end; put that store back or restore a backup of it, or remove %s to go on without", had, c.Dir.Seen())
}

// checkLog keeps a controller from acting on a log that has lost something, by which it
// would end machines that are in use, or start jobs again.
func (c *Controller) checkLog(ctx context.Context) error {
	damage := c.damage(c.lastMark())
	switch {
	case damage == "":
		return nil
	case !c.AcceptDamage:
		return fmt.Errorf("the log is damaged: %s. Nothing has been started or ended. Restore a backup, or run up --accept-damage to go on, paused, with what is left", damage)
	}
	c.Log.Warn("going on with a damaged log", "damage", damage)
	if _, err := pause(ctx, c.events, events.Restored{TakenAt: time.Now().UTC(), Damage: damage}); err != nil {
		return err
	}
	return c.events.CatchUp(ctx, c.reading.Last, c.takeIn)
}

func (c *Controller) damageIn(r reading) string {
	switch {
	case r.Changed > 0:
		return fmt.Sprintf("commit %d does not agree with its crc", r.Changed)
	case r.Missing > c.fleet.Cluster().LastArchive().Through:
		return fmt.Sprintf("commit %d is missing, and no archive has taken it", r.Missing)
	}
	return ""
}

func (c *Controller) damage(seen mark) string {
	switch r := c.reading; {
	case c.damageIn(r) != "":
		return c.damageIn(r)
	case seen.Cluster != c.events.ClusterID() || r.Restored.After(seen.Restored):
		return ""
	case r.Restored.Before(seen.Restored):
		return fmt.Sprintf("it lacks the restore of %s, and all that came after", seen.Restored.Format(time.RFC3339))
	case seen.Seq > r.Last:
		return fmt.Sprintf("it ends with commit %d, and has been seen to reach commit %d", r.Last, seen.Seq)
	}
	return ""
}

func (c *Controller) markAt(seq uint64) mark {
	return mark{Cluster: c.events.ClusterID(), Restored: c.reading.Restored, Seq: seq}
}

// keepMarking writes nothing while the log stands still.
func (c *Controller) keepMarking(latest func() uint64, describe func(seq uint64) mark) (stop func()) {
	var written uint64
	write := func() {
		seq := latest()
		if seq == written {
			return
		}
		text, _ := json.Marshal(describe(seq)) // It holds only text and numbers.
		// An older mark only sees less.
		if durable.WriteFile(c.Dir.Seen(), text) == nil {
			written = seq
		}
	}
	ctx, cancel := context.WithCancel(c.life)
	var marker sync.WaitGroup
	marker.Go(func() {
		for write(); backoff.Sleep(ctx, markEvery); {
			write()
		}
		written = 0 // The count of cells may have come a moment after the last commit.
		write()
	})
	return func() {
		cancel()
		marker.Wait()
	}
}

func (c *Controller) markWhileActive() (stop func()) {
	return c.keepMarking(c.followed.Load, func(seq uint64) mark {
		seen := c.markAt(seq)
		seen.Cells = c.realCells()
		return seen
	})
}

// markWhileStanding gives the way to take records in. Without a mark of its own, a standby
// would act on a log that the active controller has refused.
func (c *Controller) markWhileStanding() (takeIn func(events.Record) error, stop func()) {
	if c.damage(c.seen) != "" {
		return c.takeIn, func() {}
	}
	var latest atomic.Pointer[mark]
	note := func() {
		seen := c.markAt(c.reading.Last)
		seen.Standby = c.Config.Provider != fake.Name
		latest.Store(&seen)
	}
	note()
	takeIn = func(record events.Record) error {
		defer note()
		return c.takeIn(record)
	}
	return takeIn, c.keepMarking(func() uint64 { return latest.Load().Seq }, func(uint64) mark { return *latest.Load() })
}

func (c *Controller) realCells() int {
	if c.Config.Provider == fake.Name {
		return 0
	}
	return c.Cells()
}
