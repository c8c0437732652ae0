package entity

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cellactor/cellactor/commands"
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

	receipts []events.Receipt
	// tombstone is set while the last commit only stands in for archived commits.
	tombstone *events.Archived
}

// Apply folds in the entity's next record. The state only ever comes from
// stored bytes, so memory cannot differ from a replay.
func (f Fold[S]) Apply(rules Rules[S], record events.Record) Fold[S] {
	if record.Seq <= f.Seq {
		return f
	}
	commit, err := events.Decode(record.Seq, record.Data)
	if err != nil {
		f.Quarantine = cmp.Or(f.Quarantine, err.Error())
		return f
	}
	return f.ApplyCommit(rules, commit)
}

// ApplyCommit is Apply for a record that has been decoded.
func (f Fold[S]) ApplyCommit(rules Rules[S], commit events.Commit) Fold[S] {
	switch {
	case standsAlone(commit): // A tombstone needs no earlier commit, so a partial purge does no harm.
		f = Fold[S]{Key: f.Key, Seq: commit.Prev}
	case f.tombstone != nil && commit.Prev == 0: // The tombstone has been purged too.
		f = Fold[S]{Key: f.Key}
	case f.Quarantine != "":
		return f
	}
	next, err := f.next(rules, commit)
	if err != nil {
		f.Quarantine = err.Error()
		return f
	}
	return next
}

func standsAlone(commit events.Commit) bool {
	if len(commit.Events) == 0 {
		return false
	}
	_, archived := commit.Events[0].(events.Archived)
	return archived
}

// opens reports whether a commit needs none before it to be folded.
func opens(commit events.Commit) bool { return commit.Prev == 0 || standsAlone(commit) }

// Archived reports whether the last commit is a tombstone.
func (f Fold[S]) Archived() bool { return f.tombstone != nil }

func (f Fold[S]) next(rules Rules[S], commit events.Commit) (_ Fold[S], err error) {
	// Evolve is pure, so a restart would only panic again.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("commit %d cannot be applied: %v", commit.Seq, cause)
		}
	}()
	if commit.Prev != f.Seq {
		return f, fmt.Errorf("commit %d follows commit %d, which the log does not have", commit.Seq, commit.Prev)
	}
	unchanged := false
	for _, event := range commit.Events {
		f.tombstone = nil
		switch e := event.(type) {
		case events.Unknown:
			return f, fmt.Errorf("commit %d holds the event %q, which this build does not know", commit.Seq, e.Type)
		case events.NothingChanged:
			unchanged = true
		case events.Archived:
			f.State, f.receipts, f.tombstone = rules.Evolve(f.State, event, commit), e.Receipts, &e
		default:
			f.State = rules.Evolve(f.State, event, commit)
		}
	}
	f.Seq, f.Version, f.Time = commit.Seq, commit.Version, commit.Time
	if commit.Request != "" {
		f.receipts = append(f.freshReceipts(commit.Time), events.Receipt{
			Request: commit.Request, Time: commit.Time, UID: commit.UID, Seq: commit.Seq, Unchanged: unchanged,
		})
	}
	return f, nil
}

// Entry makes a commit the entity's next, and encodes it.
func (f Fold[S]) Entry(commit events.Commit) (eventlog.Entry, error) {
	commit.Kind, commit.Namespace, commit.Name = f.Key.Kind, f.Key.Namespace, f.Key.Name
	commit.Format, commit.Version, commit.Prev = events.Format, f.Version+1, f.Seq
	if f.tombstone != nil {
		commit.Events = slices.Concat(events.List{*f.tombstone}, commit.Events)
	}
	data, err := commit.Encode()
	if err == nil && len(data) > eventlog.MaxEntryBytes {
		err = commands.Refuse(commands.TooLarge, "%s would take %d bytes in the log, and the limit is %d",
			f.Key, len(data), eventlog.MaxEntryBytes)
	}
	return eventlog.Entry{Key: f.Key, Prev: f.Seq, Data: data}, err
}

// freshReceipts gives a copy of the receipts that have not lapsed.
func (f Fold[S]) freshReceipts(now time.Time) []events.Receipt {
	return slices.DeleteFunc(slices.Clone(f.receipts), func(r events.Receipt) bool { return lapsed(r, now) })
}

func (f Fold[S]) firstAnswer(request string, now time.Time) (Accepted, bool) {
	for _, r := range f.receipts {
		if r.Request == request && !lapsed(r, now) {
			return Accepted{UID: r.UID, Seq: r.Seq, Unchanged: r.Unchanged}, true
		}
	}
	return Accepted{}, false
}

func lapsed(r events.Receipt, now time.Time) bool { return now.Sub(r.Time) > RepeatWindow }
