package rulestest

import (
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// A Driver takes an entity through many commands, for rules that show only over a long history.
// As in the product, the state comes from the encoded commits.
type Driver[S any] struct {
	entity.Fold[S]
	Now time.Time
	// Last is the latest decision, and History has the events of all.
	Last    entity.Decision
	History History

	t     testing.TB
	rules entity.Rules[S]
}

// NewDriver starts an entity with no history, at Start.
func NewDriver[S any](t testing.TB, rules entity.Rules[S], key events.Key) *Driver[S] {
	return &Driver[S]{Fold: entity.Fold[S]{Key: key}, Now: Start, t: t, rules: rules}
}

// Try decides a command and commits its events, or gives the refusal.
func (d *Driver[S]) Try(command reactor.Message) (err error) {
	d.t.Helper()
	if d.Last, err = d.rules.Decide(d.State, command, d.Now); err != nil || len(d.Last.Events) == 0 {
		return err
	}
	entry, err := d.Entry(events.Commit{UID: d.Last.UID, Time: d.Now, Events: d.Last.Events})
	if err != nil {
		return err
	}
	d.Fold = d.Apply(d.rules, events.Record{Key: d.Key, Seq: d.Seq + 1, Data: entry.Data})
	if d.Quarantine != "" {
		d.t.Fatal(d.Quarantine)
	}
	d.History = append(d.History, d.Last.Events...)
	return nil
}

// Do is Try for a command that must be accepted. It gives the types of the events.
func (d *Driver[S]) Do(command reactor.Message) string {
	d.t.Helper()
	if err := d.Try(command); err != nil {
		d.t.Fatal(err)
	}
	types := make([]string, len(d.Last.Events))
	for i, event := range d.Last.Events {
		types[i] = events.TypeOf(event)
	}
	return strings.Join(types, " ")
}

// Answer gives the outcome of the owed effect whose ID starts with a prefix. If that leads to a command, it is done.
func (d *Driver[S]) Answer(prefix string, result reactor.Result) string {
	d.t.Helper()
	if command := commandOf(d.t, Answer{Effect: prefix, Result: result}, d.rules.Effects(d.State)); command != nil {
		return d.Do(command)
	}
	return ""
}

// Pass lets time go by, and fires each timer at its time.
func (d *Driver[S]) Pass(duration time.Duration) {
	d.t.Helper()
	end := d.Now.Add(duration)
	for timer := d.nextTimer(end); timer != nil; timer = d.nextTimer(end) {
		if timer.NotBefore.After(d.Now) {
			d.Now = timer.NotBefore
		}
		if d.Do(timer.Then(nil, nil)) == "" {
			d.t.Fatalf("the timer %s changes nothing, and so would fire for ever", timer.ID)
		}
	}
	d.Now = end
}

func (d *Driver[S]) nextTimer(until time.Time) (next *entity.Effect) {
	for _, effect := range d.rules.Effects(d.State) {
		if effect.Message == nil && !effect.NotBefore.After(until) && (next == nil || effect.NotBefore.Before(next.NotBefore)) {
			next = &effect
		}
	}
	return next
}

// OwedBy gives the messages of one type that an entity owes.
func OwedBy[M reactor.Message, S any](d *Driver[S]) (messages []M) {
	for _, effect := range d.rules.Effects(d.State) {
		if message, is := effect.Message.(M); is {
			messages = append(messages, message)
		}
	}
	return messages
}
