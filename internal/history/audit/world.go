package audit

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/history/archive"
)

// A World is the entities as of one commit, by the fold that the controller uses.
type World struct {
	// Seq and Time belong to the last commit.
	Seq  uint64
	Time time.Time

	readmodel.Store
}

// NewWorld is the world before the first commit.
func NewWorld() *World { return &World{Store: readmodel.NewStore()} }

// Replay gives the world at a moment, with the entities that a key covers.
func Replay(ctx context.Context, source archive.Source, scope events.Key, at Moment) (*World, error) {
	w := NewWorld()
	for commit, err := range Commits(ctx, source, client.LogOptions{Entity: scope}) {
		switch {
		case err != nil:
			return nil, err
		case at.Seq > 0 && commit.Record.Seq > at.Seq, commit.Unreadable == nil && at.Precedes(commit.Commit):
			return w, nil
		case commit.Flaw() != nil:
			return nil, commit.Flaw()
		}
		closed, err := w.Apply(commit.Commit)
		if err != nil {
			return nil, err
		}
		// Nothing of a deleted pod shows, and they are most of a long history.
		if key := commit.Key(); closed && key.Kind == events.KindPod && !w.Pods.Get(key).Archived() {
			w.Pods.Skip(key, commit.Seq)
		}
	}
	return w, nil
}

// Apply folds in the next commit, and reports whether that closes its entity's history.
func (w *World) Apply(commit events.Commit) (closed bool, err error) {
	table, known := w.Tables[commit.Kind]
	if !known {
		return false, fmt.Errorf("commit %d is of the kind %q, which this build does not know", commit.Seq, commit.Kind)
	}
	w.Seq, w.Time = commit.Seq, commit.Time
	return table.Apply(commit)
}

// Objects gives the objects of a kind as the controller lists them, in order. With ended, it includes
// the terminated nodes, which the controller gives only by name.
func (w *World) Objects(kind events.Kind, ended bool) (objects []metav1.Object) {
	table := w.Tables[kind]
	for key := range table.Keys() {
		if object, listed := table.Object(key); listed || ended && object != nil {
			objects = append(objects, object)
		}
	}
	return objects
}
