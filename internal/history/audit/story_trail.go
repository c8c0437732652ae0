package audit

import (
	"context"
	"time"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/history/archive"
)

// Latest keeps the last few of many.
type Latest[T any] struct {
	Items []T
	// Count includes the items that have been dropped.
	Count int
}

func (l *Latest[T]) add(item T, limit int) {
	l.Items = append(l.Items[max(0, len(l.Items)+1-limit):], item)
	l.Count++
}

// Omitted counts the items that have been dropped.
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
		if _, tombstone := event.(events.Archived); !tombstone {
			t.Latest.add(Step{Seq: commit.Seq, Time: commit.Time, By: commit.By, Event: event}, maxSteps)
		}
	}
}

// ReadTrail gives the trail of the object with a UID, without the earlier objects of the same name.
func ReadTrail(ctx context.Context, source archive.Source, key events.Key, uid string) (trail Trail, err error) {
	err = readEntity(ctx, source, key, func(commit events.Commit) {
		if commit.UID == uid {
			trail.add(commit)
		}
	})
	return trail, err
}

// ReadNode gives a node's trail, and its fold from before the tombstone if the source has that much.
func ReadNode(ctx context.Context, source archive.Source, name string) (fold entity.Fold[node.State], trail Trail, err error) {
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
