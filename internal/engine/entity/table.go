package entity

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync"

	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/cellactor/cellactor/events"
)

const treeDegree = 32

// A Table holds the latest fold of each entity of one kind, so that only the entities with
// something under way need an actor. It is safe for concurrent use.
//
// An entity is open, packed or evicted. An open entity is a Fold. An entity that has been idle for a
// while is packed into a few bytes or, if its history is closed, evicted from memory.
type Table[S any] struct {
	rules     Rules[S]
	observers []func(before, after Fold[S])
	// keepIdle is how many idle entities stay open, and evicts whether closed ones may leave memory.
	keepIdle int
	evicts   bool

	mu sync.RWMutex
	// open folds are never changed in place.
	open map[events.Key]*Fold[S]
	// index has the open and the packed entities, in order.
	index *btree.BTree[*entry]
	// idle has the open folds that are to be packed or evicted, the oldest first.
	idle []*Fold[S]
	// alarms has the resting entities that are to be woken, the earliest first.
	alarms *btree.BTree[*entry]
	// awaited has the commits that the log is known to hold, and that have yet to be folded.
	awaited map[events.Key]uint64
	// changes has a channel for each key that is being watched.
	changes map[events.Key]chan struct{}
	commits int64
}

type entry struct {
	key events.Key
	// packed is nil while the entity is open.
	packed *packed
	// alarm is in Unix nanoseconds, and 0 unless the entry is among the alarms.
	alarm int64
}

// NewTable makes an empty table that evicts nothing.
func NewTable[S any](rules Rules[S]) *Table[S] {
	return &Table[S]{
		rules:    rules,
		keepIdle: defaultKeepIdle,
		open:     map[events.Key]*Fold[S]{},
		index:    btree.New(treeDegree, func(a, b *entry) bool { return a.key.Compare(b.key) < 0 }),
		alarms:   btree.New(treeDegree, func(a, b *entry) bool { return cmp.Or(cmp.Compare(a.alarm, b.alarm), a.key.Compare(b.key)) < 0 }),
		awaited:  map[events.Key]uint64{},
		changes:  map[events.Key]chan struct{}{},
	}
}

// SetRules gives the rules their settings. It must come before any actor runs.
func (t *Table[S]) SetRules(rules Rules[S]) { t.rules = rules }

// Observe adds a function that sees each open entity once after the replay, with a zero fold
// before it, and then each of its commits. Many actors call it at once.
func (t *Table[S]) Observe(observer func(before, after Fold[S])) {
	t.observers = append(t.observers, observer)
}

// Len counts the open and the packed entities.
func (t *Table[S]) Len() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.index.Len()
}

// Commits counts the commits of the open and the packed entities.
func (t *Table[S]) Commits() int64 {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.commits
}

// Get gives a fold with no history for a key that the table lacks.
func (t *Table[S]) Get(key events.Key) Fold[S] { return t.Item(key).Fold() }

// Item is Get, with no unpacking.
func (t *Table[S]) Item(key events.Key) Item[S] {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.item(key)
}

// Watch is Get, with a channel that the key's next Put closes.
func (t *Table[S]) Watch(key events.Key) (Fold[S], <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changes[key] == nil {
		t.changes[key] = make(chan struct{})
	}
	return t.item(key).Fold(), t.changes[key]
}

// Put keeps a fold, which must not change afterwards.
func (t *Table[S]) Put(fold *Fold[S]) {
	t.mu.Lock()
	t.keep(fold)
	idle := t.noteIfIdle(fold)
	t.mu.Unlock()
	if idle != nil {
		t.pack(idle)
	}
}

func (t *Table[S]) keep(fold *Fold[S]) {
	key := fold.Key
	e := t.entry(key)
	if e == nil {
		e = &entry{key: key}
		t.index.ReplaceOrInsert(e)
	}
	t.commits += int64(fold.Version) - int64(t.itemOf(e).version())
	e.packed = nil
	t.open[key] = fold
	t.setAlarm(e, t.rest(fold).Until)
	if t.awaited[key] <= fold.Seq {
		delete(t.awaited, key)
	}
	if changed := t.changes[key]; changed != nil {
		close(changed)
		delete(t.changes, key)
	}
}

// Delete drops an entity from memory.
func (t *Table[S]) Delete(key events.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.delete(key)
}

func (t *Table[S]) delete(key events.Key) {
	if e := t.entry(key); e != nil {
		t.commits -= int64(t.itemOf(e).version())
		t.clearAlarm(e)
		t.index.Delete(e)
		delete(t.open, key)
	}
}

func (t *Table[S]) entry(key events.Key) *entry {
	e, _ := t.index.Get(&entry{key: key})
	return e
}

func (t *Table[S]) itemOf(e *entry) Item[S] {
	return Item[S]{Key: e.key, Open: t.open[e.key], packed: e.packed}
}

func (t *Table[S]) item(key events.Key) Item[S] {
	item := Item[S]{Key: key, Open: t.open[key]}
	if item.Open != nil {
		return item
	}
	if e := t.entry(key); e != nil {
		item.packed = e.packed
	}
	return item
}

// Each visits every open fold, in no order. The visitor must not change the fold.
func (t *Table[S]) Each(visit func(*Fold[S])) {
	t.mu.RLock()
	folds := slices.AppendSeq(make([]*Fold[S], 0, len(t.open)), maps.Values(t.open))
	t.mu.RUnlock()
	for _, fold := range folds {
		visit(fold)
	}
}

// Select gives the open folds that match, in order of namespace and name.
func (t *Table[S]) Select(matches func(Fold[S]) bool) (folds []*Fold[S]) {
	t.Each(func(fold *Fold[S]) {
		if matches(*fold) {
			folds = append(folds, fold)
		}
	})
	slices.SortFunc(folds, func(a, b *Fold[S]) int { return a.Key.Compare(b.Key) })
	return folds
}

// All yields the open and the packed entities, in order of namespace and name.
func (t *Table[S]) All() iter.Seq[Item[S]] { return t.After(events.Key{}) }

// After is All for the entities that come after a key. The table may change meanwhile.
func (t *Table[S]) After(key events.Key) iter.Seq[Item[S]] {
	return func(yield func(Item[S]) bool) {
		for items := t.nextItems(key); len(items) > 0; items = t.nextItems(items[len(items)-1].Key) {
			for _, item := range items {
				if !yield(item) {
					return
				}
			}
		}
	}
}

// nextItems gives a limited batch, so that a long walk does not hold the lock and delay commits.
func (t *Table[S]) nextItems(after events.Key) (items []Item[S]) {
	const most = 512
	t.mu.RLock()
	defer t.mu.RUnlock()
	t.index.AscendGreaterOrEqual(&entry{key: after}, func(e *entry) bool {
		if e.key != after {
			items = append(items, t.itemOf(e))
		}
		return len(items) < most
	})
	return items
}
