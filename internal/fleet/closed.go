package fleet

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

// StubLifetime is how long a subject keeps its last commit. Emptying it resets the guard
// of its appends, and by then no append that expects an empty subject is still on its way.
const StubLifetime = 7 * 24 * time.Hour

// Closed is an entity whose history has ended.
type Closed struct {
	Key events.Key
	// Seq is that of its last commit. If it is Archived, that is a stub, of this Time.
	Seq      uint64
	Time     time.Time
	Archived bool
}

// Keeps gives how many commits an archived entity must still have in the stream, when
// the archives reach through a sequence: its stub, or none.
func (c Closed) Keeps(through uint64, now time.Time) uint64 {
	if c.Seq <= through && now.Sub(c.Time) >= StubLifetime {
		return 0
	}
	return 1
}

// Closed gives the log's entities whose history had ended by a sequence, the oldest first.
// It reads the whole log, since most of them have left memory.
func (f *Fleet) Closed(ctx context.Context, log eventlog.Log, through uint64) ([]Closed, error) {
	ends := map[events.Key]Closed{}
	_, err := eventlog.Replay(ctx, log, func(record events.Record) error {
		ends[record.Key] = endAt(record)
		return nil
	})
	closed := slices.DeleteFunc(slices.Collect(maps.Values(ends)), func(c Closed) bool {
		table, known := f.entities[c.Key.Kind]
		return !known || !table.isClosed(c.Key) || !c.Archived && c.Seq > through
	})
	slices.SortFunc(closed, func(a, b Closed) int { return cmp.Compare(a.Seq, b.Seq) })
	return closed, err
}

func endAt(record events.Record) Closed {
	end := Closed{Key: record.Key, Seq: record.Seq}
	if !bytes.Contains(record.Data, []byte(events.TypeOf(events.Archived{}))) { // This spares most the decoding.
		return end
	}
	if commit, err := events.Decode(record.Seq, record.Data); err == nil && len(commit.Events) > 0 {
		_, end.Archived = commit.Events[len(commit.Events)-1].(events.Archived)
		end.Time = commit.Time
	}
	return end
}

func (t *table[S]) isClosed(key events.Key) bool {
	fold := t.get(key)
	_, closed := fold.Residue(t.rules)
	return closed || t.forgets && fold.Seq == 0 && fold.Quarantine == ""
}
