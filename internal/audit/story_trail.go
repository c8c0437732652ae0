package audit

import (
	"context"
	"time"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/archive"
	"github.com/cellactor/cellactor/internal/shell"
)

// Latest keeps the last few of many.
type Latest[T any] struct {
	Items []T
	// Count includes those that have been dropped.
	Count int
}

func (l *Latest[T]) add(item T, limit int) {
	l.Items, l.Count = append(l.Items[max(0, len(l.Items)+1-limit):], item), l.Count+1
}

// Omitted counts those before Items.
func (l Latest[T]) Omitted() int { return l.Count - len(l.Items) }

// maxSteps keeps a crash loop from burying a description.
const maxSteps = 50

// A Trail is an object's last events.
type Trail struct{ Latest[Step] }

// A Step is an event, with what its commit says of it.
type Step struct {
	Seq   uint64
	Time  time.Time
	By    string
	Event events.Event
}

func (t *Trail) add(commit events.Commit) {
	for _, event := range commit.Events {
		if _, stub := event.(events.Archived); !stub {
			t.Latest.add(Step{Seq: commit.Seq, Time: commit.Time, By: commit.By, Event: event}, maxSteps)
		}
	}
}

// ReadTrail gives that of the object with a UID. Earlier ones may have had its name.
func ReadTrail(ctx context.Context, source archive.Source, key events.Key, uid string) (trail Trail, err error) {
	err = readEntity(ctx, source, key, func(commit events.Commit) {
		if commit.UID == uid {
			trail.add(commit)
		}
	})
	return trail, err
}

// ReadNode gives a node's trail, and the fullest fold that the source allows: that from
// before its stub, if the archive is there.
func ReadNode(ctx context.Context, source archive.Source, name string) (fold shell.Fold[node.State], trail Trail, err error) {
	fold.Key = events.NodeKey(name)
	err = readEntity(ctx, source, fold.Key, func(commit events.Commit) {
		trail.add(commit)
		if next := fold.ApplyCommit(node.Rules{}, commit); !next.Archived() || !fold.State.Terminated {
			fold = next
		}
	})
	return fold, trail, err
}

func readEntity(ctx context.Context, source archive.Source, key events.Key, visit func(events.Commit)) error {
	for commit, err := range Commits(ctx, source, client.LogOptions{Entity: key}) {
		switch {
		case err != nil:
			return err
		case commit.Flaw() != nil:
			return commit.Flaw()
		}
		visit(commit.Commit)
	}
	return nil
}
