package view

import (
	"slices"
	"sync"

	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/values"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/shell"
)

// A Store has the latest fold of every pod, node, DaemonSet, Secret and ConfigMap. Its zero value is empty.
type Store struct {
	Pods       Table[pod.State]
	Nodes      Table[node.State]
	Values     Table[values.State]
	DaemonSets Table[daemonset.State]
}

const treeDegree = 32

// A Table holds the folds of one kind. It is safe for concurrent use.
type Table[S any] struct {
	mu    sync.RWMutex
	folds map[events.Key]*shell.Fold[S]
	// order has the same keys, so that a page costs no more in a large table.
	order *btree.BTree[events.Key]
	// changes has a channel for each key that is being watched.
	changes map[events.Key]chan struct{}
}

func listedBefore(a, b events.Key) bool {
	if a.Namespace != b.Namespace {
		return a.Namespace < b.Namespace
	}
	return a.Name < b.Name || a.Name == b.Name && a.Kind < b.Kind
}

// Put keeps a fold, which must not change, and returns the one that it replaces.
func (t *Table[S]) Put(fold *shell.Fold[S]) shell.Fold[S] {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.folds == nil {
		t.folds, t.order = map[events.Key]*shell.Fold[S]{}, btree.New(treeDegree, listedBefore)
	}
	before := t.get(fold.Key)
	if t.folds[fold.Key] == nil {
		t.order.ReplaceOrInsert(fold.Key)
	}
	t.folds[fold.Key] = fold
	if changed := t.changes[fold.Key]; changed != nil {
		close(changed)
		delete(t.changes, fold.Key)
	}
	return before
}

// Delete drops the fold of an entity that nobody watches, and that has nothing to show.
func (t *Table[S]) Delete(key events.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.folds[key] != nil {
		delete(t.folds, key)
		t.order.Delete(key)
	}
}

// Get gives the zero fold for a key with no history.
func (t *Table[S]) Get(key events.Key) shell.Fold[S] {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.get(key)
}

// Watch is Get, with a channel that the key's next Put closes.
func (t *Table[S]) Watch(key events.Key) (shell.Fold[S], <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changes == nil {
		t.changes = map[events.Key]chan struct{}{}
	}
	if t.changes[key] == nil {
		t.changes[key] = make(chan struct{})
	}
	return t.get(key), t.changes[key]
}

// Each visits every fold, in no order. It must not change one.
func (t *Table[S]) Each(visit func(*shell.Fold[S])) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, fold := range t.folds {
		visit(fold)
	}
}

// After visits the folds that come after a namespace and a name, in order, until visit returns false.
func (t *Table[S]) After(namespace, name string, visit func(*shell.Fold[S]) bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.order != nil {
		t.order.AscendGreaterOrEqual(events.Key{Namespace: namespace, Name: name + "\x00"}, func(key events.Key) bool { return visit(t.folds[key]) })
	}
}

// Select gives the folds that match, in order of namespace and name.
func (t *Table[S]) Select(matches func(shell.Fold[S]) bool) []*shell.Fold[S] {
	var folds []*shell.Fold[S]
	t.Each(func(fold *shell.Fold[S]) {
		if matches(*fold) {
			folds = append(folds, fold)
		}
	})
	slices.SortFunc(folds, func(a, b *shell.Fold[S]) int { return a.Key.Compare(b.Key) })
	return folds
}

func (t *Table[S]) get(key events.Key) shell.Fold[S] {
	if fold := t.folds[key]; fold != nil {
		return *fold
	}
	return shell.Fold[S]{}
}
