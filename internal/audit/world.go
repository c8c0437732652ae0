package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/cluster"
	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/actors/token"
	"github.com/cellactor/cellactor/actors/values"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/archive"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/view"
)

// A World is the entities as of one commit, by the fold that the controller uses.
type World struct {
	// Seq and Time are those of the last commit.
	Seq  uint64
	Time time.Time

	Pods       *Folds[pod.State]
	Nodes      *Folds[node.State]
	DaemonSets *Folds[daemonset.State]
	Values     *Folds[values.State]

	tables map[events.Kind]table
}

// NewWorld is the world before the first commit.
func NewWorld() *World {
	w := &World{Pods: newFolds(pod.Rules{}), Nodes: newFolds(node.Rules{}), DaemonSets: newFolds(daemonset.Rules{}), Values: newFolds(values.Rules{})}
	w.tables = map[events.Kind]table{
		events.KindPod: w.Pods, events.KindNode: w.Nodes, events.KindDaemonSet: w.DaemonSets, events.KindSecret: w.Values, events.KindConfigMap: w.Values,
		events.KindLaunch: newFolds(launch.Rules{}), events.KindToken: newFolds(token.Rules{}), events.KindCluster: newFolds(cluster.Rules{}),
		events.KindRoster: newFolds(roster.Rules{}),
	}
	return w
}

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
		if fold := w.Pods.byKey[commit.Key()]; closed && fold != nil && !fold.Archived() {
			*fold = shell.Fold[pod.State]{Key: fold.Key, Seq: fold.Seq}
		}
	}
	return w, nil
}

// Apply folds in the next commit, and reports whether that closes its entity's history.
func (w *World) Apply(commit events.Commit) (closed bool, err error) {
	table, known := w.tables[commit.Kind]
	if !known {
		return false, fmt.Errorf("commit %d is of the kind %q, which this build does not know", commit.Seq, commit.Kind)
	}
	w.Seq, w.Time = commit.Seq, commit.Time
	return table.apply(commit)
}

// Objects gives those of a kind as the controller lists them, in order. With ended, it
// has the terminated nodes too, which the controller gives only by name.
func (w *World) Objects(kind events.Kind, ended bool) (objects []metav1.Object) {
	switch kind {
	case events.KindPod:
		for _, fold := range w.Pods.Sorted() {
			if fold.State.Exists() {
				objects = append(objects, new(view.Pod(fold)))
			}
		}
	case events.KindNode:
		for _, fold := range w.Nodes.Sorted() {
			if fold.State.Exists() && !fold.Archived() && (ended || !fold.State.Terminated) {
				objects = append(objects, new(view.Node(fold)))
			}
		}
	case events.KindDaemonSet:
		for _, fold := range w.DaemonSets.Sorted() {
			if fold.State.Exists() {
				objects = append(objects, new(view.DaemonSet(fold)))
			}
		}
	default:
		for _, fold := range w.Values.Sorted() {
			if fold.Key.Kind == kind && fold.State.Current != nil {
				objects = append(objects, view.Keys(fold))
			}
		}
	}
	return objects
}

type table interface {
	apply(events.Commit) (closed bool, err error)
	// forget drops a closed entity, and recall lets it go on after a sequence.
	forget(events.Key)
	recall(key events.Key, seq uint64)
}

// Folds are the entities of one kind.
type Folds[S any] struct {
	rules shell.Rules[S]
	byKey map[events.Key]*shell.Fold[S]
}

func newFolds[S any](rules shell.Rules[S]) *Folds[S] {
	return &Folds[S]{rules: rules, byKey: map[events.Key]*shell.Fold[S]{}}
}

// Sorted gives them in order of namespace and name.
func (t *Folds[S]) Sorted() []shell.Fold[S] {
	folds := make([]shell.Fold[S], 0, len(t.byKey))
	for _, key := range slices.SortedFunc(maps.Keys(t.byKey), events.Key.Compare) {
		folds = append(folds, *t.byKey[key])
	}
	return folds
}

func (t *Folds[S]) apply(commit events.Commit) (closed bool, err error) {
	fold := t.byKey[commit.Key()]
	if fold == nil {
		fold = &shell.Fold[S]{Key: commit.Key()}
		t.byKey[fold.Key] = fold
	}
	if *fold = fold.ApplyCommit(t.rules, commit); fold.Quarantine != "" {
		return false, errors.New(fold.Quarantine)
	}
	_, closed = fold.Residue(t.rules)
	return closed, nil
}

func (t *Folds[S]) forget(key events.Key) { delete(t.byKey, key) }

func (t *Folds[S]) recall(key events.Key, seq uint64) {
	t.byKey[key] = &shell.Fold[S]{Key: key, Seq: seq}
}
