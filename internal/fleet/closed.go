package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/cellactor/cellactor/events"
)

// StubLifetime is how long a subject keeps its last commit. Emptying it resets the guard
// of its appends, and by then no append that expects an empty subject is still on its way.
const StubLifetime = 7 * 24 * time.Hour

// Closed is an entity whose history has ended.
type Closed struct {
	Key events.Key
	// Seq and Time are those of its last commit, which is a stub if it is Archived.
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

// Closed gives the entities whose history had ended by a sequence, the oldest first.
func (f *Fleet) Closed(through uint64) (closed []Closed) {
	for _, table := range f.entities {
		closed = append(closed, table.closed()...)
	}
	closed = slices.DeleteFunc(closed, func(c Closed) bool { return !c.Archived && c.Seq > through })
	slices.SortFunc(closed, func(a, b Closed) int { return cmp.Compare(a.Seq, b.Seq) })
	return closed
}

func (t *table[S]) closed() (closed []Closed) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, fold := range t.folds {
		if _, ended := fold.Residue(t.rules); ended {
			closed = append(closed, Closed{Key: key, Seq: fold.Seq, Time: fold.Time, Archived: fold.Archived()})
		}
	}
	return closed
}
