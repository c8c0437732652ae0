package fleet

import (
	"slices"
	"sync"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// entities is a table, whatever its state.
type entities interface {
	replay(events.Record) (hasPast bool)
	recall(events.Key, []events.Record)
	resume()
	owing() []reactor.Address
	newShell(events.Key, reactor.Env) reactor.Reactor
	watchedBy(reactor.Address) bool
	seq(events.Key) uint64
	isNews(events.Record) bool
	isClosed(events.Key) bool
	remembered(into map[events.Key]bool)
}

// A table holds the latest fold of each entity of one kind, so that only those
// with something under way need an actor.
type table[S any] struct {
	fleet   *Fleet
	rules   shell.Rules[S]
	observe func(*shell.Fold[S])
	// summarize is nil for a kind that nobody watches, and gives nil if there is nothing to say.
	summarize func(shell.Fold[S]) protocol.Summary
	watchers  []reactor.Address
	// forgets is set for the kinds that a long history is made of.
	forgets bool

	mu sync.Mutex
	// folds are not changed in place once the replay is over.
	folds map[events.Key]*shell.Fold[S]
	// closed has those that are to be forgotten, the oldest first.
	closed []*shell.Fold[S]
	// awaited has the commits that the log is known to hold, and that have yet to be folded.
	awaited map[events.Key]uint64
}

func newTable[S any](f *Fleet, rules shell.Rules[S], observe func(*shell.Fold[S]), summarize func(shell.Fold[S]) protocol.Summary, watchers ...reactor.Address) *table[S] {
	return &table[S]{
		fleet: f, rules: rules, observe: observe, summarize: summarize, watchers: watchers,
		folds: map[events.Key]*shell.Fold[S]{}, awaited: map[events.Key]uint64{},
	}
}

// replay reports false, and does nothing, if the record goes on from a past that is not here.
func (t *table[S]) replay(record events.Record) (hasPast bool) {
	fold := t.get(record.Key)
	if fold.Seq == 0 && t.forgets && LacksPast(record) {
		return false
	}
	// What has been recalled is ahead of the replay, and may be forgotten once that has caught up.
	if record.Seq >= fold.Seq {
		t.overwrite(fold.Apply(t.rules, record))
	}
	return true
}

// overwrite is put, without the garbage. It is for the replay, when nobody has seen a fold yet.
func (t *table[S]) overwrite(fold shell.Fold[S]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := t.folds[fold.Key]
	if kept == nil {
		kept = new(shell.Fold[S])
		t.folds[fold.Key] = kept
	}
	t.fleet.kept.Add(int64(fold.Version) - int64(kept.Version))
	*kept = fold
	t.forgetInTime(kept)
}

func (t *table[S]) resume() {
	for _, key := range sortedKeys(t.folds) {
		t.publish(t.folds[key])
	}
}

func (t *table[S]) owing() (owing []reactor.Address) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, fold := range t.folds {
		if t.mayOwe(fold.State) {
			owing = append(owing, key)
		}
	}
	slices.SortFunc(owing, events.Key.Compare)
	return owing
}

// mayOwe leaves a panic to the entity's actor, where it is supervised.
func (t *table[S]) mayOwe(state S) (may bool) {
	defer func() { may = may || recover() != nil }()
	return len(t.rules.Effects(state)) > 0
}

func (t *table[S]) newShell(key events.Key, env reactor.Env) reactor.Reactor {
	start := t.get(key)
	s := shell.New(env, t.rules, start, func(fold shell.Fold[S]) {
		kept := t.put(fold)
		if before, summary := t.publish(kept); summary != nil {
			for _, watcher := range t.watchers {
				if concerns(watcher, before, summary) {
					env.Tell(watcher, summary)
				}
			}
		}
		if key == events.ClusterKey {
			t.fleet.wakeIfResumed(env)
		}
	})
	s.Paused, s.Unsure = t.fleet.Paused, t.forgets && start.Seq == 0
	return s
}

func (t *table[S]) watchedBy(address reactor.Address) bool {
	return slices.Contains(t.watchers, address)
}

func (t *table[S]) seq(key events.Key) uint64 { return t.get(key).Seq }

func (t *table[S]) get(key events.Key) shell.Fold[S] {
	t.mu.Lock()
	defer t.mu.Unlock()
	if fold := t.folds[key]; fold != nil {
		return *fold
	}
	return shell.Fold[S]{Key: key}
}

func (t *table[S]) put(fold shell.Fold[S]) *shell.Fold[S] {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.keep(&fold)
	t.forgetInTime(&fold)
	return &fold
}

func (t *table[S]) keep(fold *shell.Fold[S]) {
	if before := t.folds[fold.Key]; before != nil {
		t.fleet.kept.Add(-int64(before.Version))
	}
	t.fleet.kept.Add(int64(fold.Version))
	if t.folds[fold.Key] = fold; t.awaited[fold.Key] <= fold.Seq {
		delete(t.awaited, fold.Key)
	}
}

func (t *table[S]) isNews(record events.Record) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if fold := t.folds[record.Key]; fold != nil && fold.Seq >= record.Seq {
		return false
	}
	t.awaited[record.Key] = record.Seq
	return true
}

func (t *table[S]) publish(fold *shell.Fold[S]) (before, summary protocol.Summary) {
	if fold.Quarantine != "" {
		t.fleet.log.Error("an entity is quarantined; the others go on, and its machine is left alone",
			"entity", fold.Key.String(), "reason", fold.Quarantine)
	}
	t.observe(fold)
	if t.summarize == nil {
		return nil, nil
	}
	if summary = t.summarize(*fold); summary != nil {
		before = t.fleet.remember(fold.Key, summary)
	}
	return before, summary
}
