package shell

import (
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/reactor"
)

// Closable is what Rules have whose entities come to an end, and can be archived.
type Closable[S any] interface {
	// Residue reports whether the history is closed, and gives what must outlast it.
	// Evolve makes a state of that event alone.
	Residue(state S) (events.Archived, bool)
}

// Residue is that of the entity, if its history is closed.
func (f Fold[S]) Residue(rules Rules[S]) (events.Archived, bool) {
	closable, can := rules.(Closable[S])
	if !can || f.Quarantine != "" || f.Seq == 0 {
		return events.Archived{}, false
	}
	return closable.Residue(f.State)
}

// Archive has an entity commit a stub for its history, if that is closed and ends
// by Through. What comes before the answer's Seq may then be purged.
type Archive struct {
	Key     events.Key
	Through uint64
}

// To implements reactor.Message.
func (m Archive) To() reactor.Address { return m.Key }

func (f Fold[S]) archive(rules Rules[S], through uint64, now time.Time) (Decision, error) {
	residue, closed := f.Residue(rules)
	switch {
	case f.Archived():
		return Decision{}, nil
	case !closed || f.Seq > through:
		return Decision{}, commands.Refuse(commands.Conflict, "%s has gone on since it was archived", f.Key)
	}
	residue.Receipts = f.freshReceipts(now)
	return Record(residue), nil
}
