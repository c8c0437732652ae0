// Package denial holds the rules of the record of what a user was denied. The log itself bounds
// the rate, so neither a restart nor a second controller gives a user another burst.
package denial

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// A user gets a Burst of commits, and then one at each Interval.
const (
	Burst    = 20
	Interval = 5 * time.Second
)

// Kind describes the entity.
var Kind = kind.Of[State]{Info: kind.Info{Name: events.KindDenial, Aliases: []string{"denials"}, Evicted: true}, Rules: Rules{}}

// Record asks for a commit. It is refused with Conflict while that would exceed the rate.
type Record struct {
	Key    events.Key
	Denied events.CommandDenied
	// Parting is for the last word of a controller that stops. It passes whatever the rate, since its count would be lost.
	Parting bool
}

// To implements reactor.Message.
func (m Record) To() reactor.Address { return m.Key }

// Rules are the pure functions of a user's denials.
type Rules struct{}

// State is a leaky bucket: each commit adds an Interval to the Debt, and time pays that off.
type State struct {
	Debt time.Duration
	Last time.Time
}

// debtAt also counts a clock that was set back as time that has passed, or nothing would be recorded until it caught up.
func (s State) debtAt(now time.Time) time.Duration { return max(0, s.Debt-now.Sub(s.Last).Abs()) }

// Decide gives the events that a command leads to, or a refusal.
func (Rules) Decide(s State, command reactor.Message, now time.Time) (entity.Decision, error) {
	c, known := command.(Record)
	switch {
	case !known:
		return entity.Decision{}, fmt.Errorf("a denial does not take %T", command)
	case s.debtAt(now) > (Burst-1)*Interval && !c.Parting:
		return entity.Decision{}, commands.Refuse(commands.Conflict, "it is too soon for another denial")
	}
	return entity.Record(c.Denied), nil
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch event.(type) {
	case events.CommandDenied:
		return State{Debt: s.debtAt(in.Time) + Interval, Last: in.Time}
	case events.Archived:
		return State{}
	}
	return s
}

// Effects lists what the entity owes, which is nothing.
func (Rules) Effects(State) []entity.Effect { return nil }

// Tombstone implements entity.Closable. No denial depends on an earlier one, so all of them can be archived.
func (Rules) Tombstone(State) (events.Archived, bool) { return events.Archived{}, true }
