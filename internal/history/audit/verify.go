package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
)

// A Fault is the first commit at which a history does not hold together.
type Fault struct {
	Seq uint64
	// Key is zero if the entity is not known.
	Key     events.Key
	Problem string
}

const changed = "has been changed: it does not agree with its crc"

func (f *Fault) Error() string {
	if f.Key == (events.Key{}) {
		return fmt.Sprintf("commit %d %s", f.Seq, f.Problem)
	}
	return fmt.Sprintf("commit %d, of %s, %s", f.Seq, f.Key, f.Problem)
}

// A Verifier checks a history one commit at a time. It holds only the entities that
// are open; what it needs of the others goes to a temporary file.
type Verifier struct {
	// At is the checkpoint of what has been checked.
	At checkpoint.Checkpoint

	world  *World
	rules  invariants
	open   map[events.Key]*life
	closed *lives
}

// NewVerifier makes a Verifier, which must be closed.
func NewVerifier() *Verifier {
	return &Verifier{world: NewWorld(), rules: newInvariants(), open: map[events.Key]*life{}, closed: &lives{}}
}

// Verify checks a whole history, and that it passes through the checkpoints.
func Verify(ctx context.Context, source archive.Source, earlier []checkpoint.Checkpoint) (checkpoint.Checkpoint, error) {
	return verify(Commits(ctx, source, client.LogOptions{}), earlier)
}

func verify(commits iter.Seq2[*Commit, error], earlier []checkpoint.Checkpoint) (checkpoint.Checkpoint, error) {
	v := NewVerifier()
	err := v.run(commits, slices.SortedFunc(slices.Values(earlier), func(a, b checkpoint.Checkpoint) int { return cmp.Compare(a.Seq, b.Seq) }))
	if _, faulty := errors.AsType[*Fault](err); err != nil && !faulty {
		v.closed.discard()
		return v.At, err
	}
	// A fault that Close finds is in an earlier commit than any that run has found, so it takes precedence.
	v.closed.cutShort = err != nil
	if lateErr := v.Close(); lateErr != nil {
		err = lateErr
	}
	return v.At, err
}

func (v *Verifier) run(commits iter.Seq2[*Commit, error], earlier []checkpoint.Checkpoint) error {
	var proven uint64
	var gap *Fault
	for commit, err := range commits {
		switch {
		case err != nil:
			return err
		case gap != nil && commit.Record.Seq == gap.Seq:
			return &Fault{gap.Seq, commit.Record.Key, "is out of order: it comes after later commits"}
		case gap != nil:
			continue
		case commit.Record.Seq > v.At.Seq+1: // Only the later commits can tell whether the missing commit is gone or has moved.
			gap = &Fault{Seq: v.At.Seq + 1, Problem: fmt.Sprintf("is missing: commit %d comes in its place", commit.Record.Seq)}
			continue
		}
		if err := v.Add(commit); err != nil {
			return err
		}
		for ; len(earlier) > 0 && earlier[0].Seq <= v.At.Seq; earlier = earlier[1:] {
			if earlier[0].Seq > 0 && earlier[0] != v.At {
				return fmt.Errorf("the history differs from the checkpoint %s: "+
					"one of the commits %d to %d has been rewritten, or the checkpoint is another log's",
					earlier[0], min(proven+1, v.At.Seq), v.At.Seq)
			}
			proven = earlier[0].Seq
		}
	}
	switch {
	case gap != nil:
		return gap
	case len(earlier) > 0 && earlier[len(earlier)-1].Seq > 0:
		return &Fault{Seq: v.At.Seq + 1, Problem: fmt.Sprintf("is missing: the history ends before it, and a checkpoint was taken at commit %d",
			earlier[len(earlier)-1].Seq)}
	}
	return nil
}

// Add checks the next commit. The error is a *Fault, unless the temporary file failed.
func (v *Verifier) Add(c *Commit) error {
	key := c.Record.Key
	if problem := v.mismatch(c); problem != "" {
		return &Fault{c.Record.Seq, key, problem}
	}
	l := v.open[key]
	table := v.world.Tables[key.Kind]
	if l == nil {
		l = newLife(c.Commit)
		table.Skip(key, c.Prev)
	}
	closed, err := v.world.Apply(c.Commit)
	if err != nil {
		return &Fault{c.Seq, key, "cannot be replayed: " + err.Error()}
	}
	for _, event := range c.Events {
		if problem := v.rules.check(c.Commit, event); problem != "" {
			return &Fault{c.Seq, key, fmt.Sprintf("breaks an invariant with %s: %s", events.TypeOf(event), problem)}
		}
	}
	l.extend(c)
	v.At = v.At.Next(c.Record)
	// The fold of a cell that has been forgotten no longer knows that it is terminated.
	if !closed && !v.rules.isSpentCell(key) {
		v.open[key] = l
		return nil
	}
	delete(v.open, key)
	table.Delete(key)
	v.rules.forget(key)
	return v.closed.add(l)
}

// mismatch says what is wrong with a commit apart from its events, if anything.
func (v *Verifier) mismatch(c *Commit) string {
	switch l := v.open[c.Record.Key]; {
	case c.Record.Seq != v.At.Seq+1:
		return fmt.Sprintf("is out of order: it comes after commit %d", v.At.Seq)
	case !events.Intact(c.Record.Data):
		return changed
	case c.Unreadable != nil:
		return "cannot be read: " + c.Unreadable.Error()
	case c.Key() != c.Record.Key:
		return "is about " + c.Key().String()
	case v.world.Tables[c.Kind] == nil:
		return "is of a kind that this build does not know"
	case len(c.Events) == 0:
		return "has no event"
	case isArchived(c.Events[0]) && (l != nil || c.Prev == 0):
		return "breaks an invariant with Archived: the entity's history is not closed"
	case c.Prev >= c.Seq:
		return fmt.Sprintf("is out of order: it follows commit %d", c.Prev)
	case l != nil && (c.Prev != l.Last || c.Version != l.LastVersion+1):
		return wrongPlace(c.Prev, c.Version, l.Last, l.LastVersion)
	}
	return ""
}

func isArchived(event events.Event) bool {
	_, is := event.(events.Archived)
	return is
}

func wrongPlace(prev, version, last, lastVersion uint64) string {
	return fmt.Sprintf("is out of its entity's order: it is version %d and follows commit %d, and the entity was at version %d and commit %d",
		version, prev, lastVersion, last)
}

// Close checks each entity's lives against each other, and removes the temporary file.
func (v *Verifier) Close() error {
	defer v.closed.discard()
	for _, l := range v.open {
		if err := v.closed.add(l); err != nil {
			return err
		}
	}
	return v.closed.compare()
}
