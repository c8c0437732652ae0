package registry

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
)

// TombstoneLifetime is how long a subject keeps its last commit. An emptied subject accepts an append
// that expects no earlier commit, so this must outlast any such append that is still on its way.
const TombstoneLifetime = 7 * 24 * time.Hour

// Closed is an entity whose history has ended.
type Closed struct {
	Key events.Key
	// Seq belongs to the last commit. Archived says that this commit is a tombstone, and Time is then its time.
	Seq      uint64
	Time     time.Time
	Archived bool
}

// Keeps gives how many commits an archived entity must still have in the stream, when the archives
// reach through a sequence: 1 for its tombstone, or 0.
func (c Closed) Keeps(through uint64, now time.Time) uint64 {
	if c.Seq <= through && now.Sub(c.Time) >= TombstoneLifetime {
		return 0
	}
	return 1
}

// Closed gives the log's entities whose history had ended by a sequence, the oldest first.
// It reads the whole log, since most of them have left memory.
func (r *Registry) Closed(ctx context.Context, log eventlog.Log, through uint64) ([]Closed, error) {
	ends := map[events.Key]Closed{}
	_, err := eventlog.Replay(ctx, log, func(record events.Record) error {
		ends[record.Key] = endAt(record)
		return nil
	})
	closed := slices.DeleteFunc(slices.Collect(maps.Values(ends)), func(c Closed) bool {
		table, known := r.store.Tables[c.Key.Kind]
		return !known || !table.IsClosed(c.Key) || !c.Archived && c.Seq > through
	})
	slices.SortFunc(closed, func(a, b Closed) int { return cmp.Compare(a.Seq, b.Seq) })
	return closed, err
}

func endAt(record events.Record) Closed {
	end := Closed{Key: record.Key, Seq: record.Seq}
	if !bytes.Contains(record.Data, []byte(`"Archived"`)) { // Most commits need no decoding.
		return end
	}
	if commit, err := events.Decode(record.Seq, record.Data); err == nil && len(commit.Events) > 0 {
		_, end.Archived = commit.Events[len(commit.Events)-1].(events.Archived)
		end.Time = commit.Time
	}
	return end
}
