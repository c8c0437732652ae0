package fleet

import (
	"slices"
	"sync"

	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// entities is a table, whatever its state.
type entities interface {
	replay(eventlog.Record)
	resume()
	owing() []reactor.Address
	newShell(events.Key, reactor.Env) reactor.Reactor
	watchedBy(reactor.Address) bool
	seq(events.Key) uint64
	closed() []Closed
}

// A table holds the latest fold of each entity of one kind, so that only those
// with something under way need an actor.
type table[S any] struct {
	fleet   *Fleet
	rules   shell.Rules[S]
	observe func(shell.Fold[S])
	// summarize is nil for a kind that nobody watches, and gives nil if there is nothing to say.
	summarize func(shell.Fold[S]) protocol.Summary
	watchers  []reactor.Address

	mu    sync.Mutex
	folds map[events.Key]shell.Fold[S]
}

func newTable[S any](f *Fleet, rules shell.Rules[S], observe func(shell.Fold[S]), summarize func(shell.Fold[S]) protocol.Summary, watchers ...reactor.Address) *table[S] {
	return &table[S]{
		fleet: f, rules: rules, observe: observe, summarize: summarize, watchers: watchers,
		folds: map[events.Key]shell.Fold[S]{},
	}
}

func (t *table[S]) replay(record eventlog.Record) {
	t.put(t.get(record.Key).Apply(t.rules, record))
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
		// A live entity's effects are left to its actor, where a panic is supervised.
		if t.fleet.isLive(key) || len(t.rules.Effects(fold.State)) > 0 {
			owing = append(owing, key)
		}
	}
	slices.SortFunc(owing, events.Key.Compare)
	return owing
}

func (t *table[S]) newShell(key events.Key, env reactor.Env) reactor.Reactor {
	s := shell.New(env, t.rules, t.get(key), func(fold shell.Fold[S]) {
		t.put(fold)
		if summary := t.publish(fold); summary != nil {
			for _, watcher := range t.watchers {
				env.Tell(watcher, summary)
			}
		}
		if key == events.ClusterKey {
			t.fleet.wakeIfResumed(env)
		}
	})
	s.Paused = t.fleet.Paused
	return s
}

func (t *table[S]) watchedBy(address reactor.Address) bool {
	return slices.Contains(t.watchers, address)
}

func (t *table[S]) seq(key events.Key) uint64 { return t.get(key).Seq }

func (t *table[S]) get(key events.Key) shell.Fold[S] {
	t.mu.Lock()
	defer t.mu.Unlock()
	fold := t.folds[key]
	fold.Key = key
	return fold
}

func (t *table[S]) put(fold shell.Fold[S]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.folds[fold.Key] = fold
}

func (t *table[S]) publish(fold shell.Fold[S]) protocol.Summary {
	if fold.Quarantine != "" {
		t.fleet.log.Error("an entity is quarantined; the others go on, and its machine is left alone",
			"entity", fold.Key.String(), "reason", fold.Quarantine)
	}
	t.observe(fold)
	if t.summarize == nil {
		return nil
	}
	summary := t.summarize(fold)
	if summary != nil {
		t.fleet.remember(summary)
	}
	return summary
}

// A quarantined entity answers nobody, so its summary asks for nothing.

func summarizePod(fold shell.Fold[pod.State]) protocol.Summary {
	if fold.State.Pod == nil {
		return nil
	}
	summary := fold.State.Summary()
	if fold.Quarantine != "" {
		summary.Wants, summary.Dispatched = 0, false
	}
	return summary
}

func summarizeNode(fold shell.Fold[node.State]) protocol.Summary {
	summary := fold.State.Summary()
	switch {
	case fold.Quarantine != "":
		summary.Machine.ID, summary.Node.Name, summary.Quarantined, summary.Ending = fold.Key.Name, fold.Key.Name, true, nil
	case !fold.State.Exists():
		return nil
	}
	return summary
}

func summarizeLaunch(fold shell.Fold[launch.State]) protocol.Summary {
	summary := fold.State.Summary()
	summary.ID, summary.Open = fold.Key.Name, summary.Open && fold.Quarantine == ""
	return summary
}

func summarizeDaemonSet(fold shell.Fold[daemonset.State]) protocol.Summary {
	if fold.State.Set == nil {
		return nil
	}
	summary := fold.State.Summary()
	summary.Quarantined = fold.Quarantine != ""
	return summary
}
