package entity

import (
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Hooks join an entity's runner to the rest of the controller.
type Hooks struct {
	// Holds reports whether the entity's effects must wait. A Wake follows.
	Holds func() bool
	// Sleeps is called when the entity rests, with the time at which to wake it.
	Sleeps func(until time.Time)
}

// NewRunner makes the reactor of one entity. Changed hears each of its later folds, after the observers.
func (t *Table[S]) NewRunner(key events.Key, env reactor.Env, hooks Hooks, changed func(Fold[S])) reactor.Reactor {
	last := t.Get(key)
	runner := New(env, t.rules, last, func(fold Fold[S]) {
		t.Put(&fold)
		t.notify(last, fold)
		last = fold
		changed(fold)
	})
	runner.Unsure = t.evicts && last.Seq == 0
	runner.Paused = func() bool {
		if hooks.Holds() {
			return true
		}
		until, sleeps := t.sleepsUntil(&last, env.Now())
		if sleeps {
			hooks.Sleeps(until)
		}
		return sleeps
	}
	return runner
}

// Announce ends the replay: it shows each open fold to the observers, and then to visit.
func (t *Table[S]) Announce(visit func(Fold[S])) {
	for _, fold := range t.Select(func(Fold[S]) bool { return true }) {
		t.notify(Fold[S]{Key: fold.Key}, *fold)
		visit(*fold)
	}
}

func (t *Table[S]) notify(before, after Fold[S]) {
	for _, observe := range t.observers {
		observe(before, after)
	}
}

// Owing gives the entities that need an actor, in order. A resting one is left to its alarm.
func (t *Table[S]) Owing() (owing []events.Key) {
	for _, fold := range t.Select(t.mayOwe) {
		owing = append(owing, fold.Key)
	}
	return owing
}

// mayOwe reports true if the rules panic, so that the panic recurs in the entity's actor, where it is supervised.
func (t *Table[S]) mayOwe(fold Fold[S]) (may bool) {
	defer func() { may = may || recover() != nil }()
	_, rests := t.rests(&fold)
	return !rests && len(t.rules.Effects(fold.State)) > 0
}
