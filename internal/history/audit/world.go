package audit

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

// A World is the entities as of one commit, by the fold that the controller uses.
type World struct {
	// Seq and Time belong to the last commit.
	Seq  uint64
	Time time.Time
	// Expired has the expired pods that a Replay recalls. Each is there under its UID and, until that is used again, under its name.
	Expired map[events.Key]metav1.Object

	readmodel.Store
}

// NewWorld is the world before the first commit.
func NewWorld() *World {
	return &World{Store: readmodel.NewStore(), Expired: map[events.Key]metav1.Object{}}
}

// A Replay folds a history up to a moment.
type Replay struct {
	// Scope covers the entities to fold.
	Scope events.Key
	At    Moment
	// SomeLives says that the source has only some lives of each name, each from its first commit on.
	SomeLives bool
	// Recalls, if set, picks the pods that are still to be found once they have expired.
	Recalls func(key events.Key, uid string) bool
}

// Run gives the world at the moment.
func (r Replay) Run(ctx context.Context, source archive.Source) (*World, error) {
	w := NewWorld()
	// alive is kept only for SomeLives.
	alive := map[events.Key]bool{}
	for commit, err := range Commits(ctx, source, client.LogOptions{Entity: r.Scope}) {
		switch {
		case err != nil:
			return nil, err
		case r.At.Seq > 0 && commit.Record.Seq > r.At.Seq, commit.Unreadable == nil && r.At.Precedes(commit.Commit):
			return w, nil
		case commit.Flaw() != nil:
			return nil, commit.Flaw()
		}
		key := commit.Key()
		if r.SomeLives {
			if !alive[key] {
				w.Tables[key.Kind].Skip(key, commit.Prev)
			}
			alive[key] = !slices.ContainsFunc(commit.Events, ledger.Ends)
		}
		closed, err := w.Apply(commit.Commit)
		if err != nil {
			return nil, err
		}
		if key.Kind == events.KindPod {
			r.tidy(w, commit, closed)
		}
	}
	return w, nil
}

// tidy forgets a pod that has ended, since those are most of a long history.
func (r Replay) tidy(w *World, commit *Commit, closed bool) {
	key := commit.Key()
	if has[events.PodCreated](commit) {
		delete(w.Expired, key)
	}
	if !closed || w.Pods.Get(key).Archived() {
		return
	}
	if fold := w.Pods.Get(key); fold.State.Expired && r.Recalls != nil && r.Recalls(key, fold.State.UID()) {
		object := pod.Kind.Object(fold)
		w.Expired[key], w.Expired[events.PodKey(key.Namespace, fold.State.UID())] = object, object
	}
	w.Pods.Skip(key, commit.Seq)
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
