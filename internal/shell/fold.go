package shell

import (
	"fmt"
	"slices"
	"time"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
)

// RepeatWindow is how long a repeated request gets its first answer.
const RepeatWindow = 10 * time.Minute

// A Fold is an entity as of one commit. It is a value: applying a record gives
// a new one, so it can be handed to other goroutines.
type Fold[S any] struct {
	Key     events.Key
	State   S
	Seq     uint64
	Version uint64
	Time    time.Time
	// Quarantine, if set, says why this build cannot go on with the entity.
	// State then stays as it was before the trouble.
	Quarantine string

	receipts []receipt
}

type receipt struct {
	request string
	time    time.Time
	answer  Accepted
}

// Apply folds in the entity's next record. The state only ever comes from
// stored bytes, so memory cannot differ from a replay.
func (f Fold[S]) Apply(rules Rules[S], record eventlog.Record) Fold[S] {
	if f.Quarantine != "" || record.Seq <= f.Seq {
		return f
	}
	next, err := f.next(rules, record)
	if err != nil {
		f.Quarantine = err.Error()
		return f
	}
	return next
}

func (f Fold[S]) next(rules Rules[S], record eventlog.Record) (_ Fold[S], err error) {
	// Evolve is pure, so a restart would only panic again.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("commit %d cannot be applied: %v", record.Seq, cause)
		}
	}()
	commit, err := events.Decode(record.Seq, record.Data)
	if err != nil {
		return f, err
	}
	if commit.Prev != f.Seq {
		return f, fmt.Errorf("commit %d follows commit %d, which the log does not have", commit.Seq, commit.Prev)
	}
	unchanged := false
	for _, event := range commit.Events {
		switch e := event.(type) {
		case events.Unknown:
			return f, fmt.Errorf("commit %d holds the event %q, which this build does not know", commit.Seq, e.Type)
		case events.NothingChanged:
			unchanged = true
		default:
			f.State = rules.Evolve(f.State, event, commit)
		}
	}
	f.Seq, f.Version, f.Time = commit.Seq, commit.Version, commit.Time
	if commit.Request != "" {
		fresh := slices.DeleteFunc(slices.Clone(f.receipts), func(r receipt) bool { return r.lapsed(commit.Time) })
		f.receipts = append(fresh, receipt{commit.Request, commit.Time, Accepted{commit.UID, commit.Seq, unchanged}}) //nolint:gocritic // fresh is a copy of f.receipts
	}
	return f, nil
}

func (f Fold[S]) firstAnswer(request string, now time.Time) (Accepted, bool) {
	for _, r := range f.receipts {
		if r.request == request && !r.lapsed(now) {
			return r.answer, true
		}
	}
	return Accepted{}, false
}

func (r receipt) lapsed(now time.Time) bool { return now.Sub(r.time) > RepeatWindow }
