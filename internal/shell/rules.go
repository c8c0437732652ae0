// Package shell runs an entity: it loads, decides, appends, replies and tracks
// effects. It is written once for all entities, and knows none of them.
package shell

import (
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/reactor"
)

// Rules are an entity's pure functions over its state S, whose zero value has
// no history. None reads a clock, draws a random number, does I/O or changes
// the state that it is given.
type Rules[S any] interface {
	// Decide gives the events that a command leads to, or a refusal.
	Decide(state S, command reactor.Message, now time.Time) (Decision, error)
	// Evolve gives the state after one event of a commit.
	Evolve(state S, event events.Event, in events.Commit) S
	// Effects lists everything that the state still owes, timers included.
	Effects(state S) []Effect
}

// A Decision with no events means "already done".
type Decision struct {
	// UID is the identity that the decision is about, if the entity has one.
	UID    string
	Events []events.Event
	// Withhold keeps the answer back. The command is decided again after each
	// later commit, for as long as its asker listens.
	Withhold bool
}

// Record is the decision to commit events.
func Record(facts ...events.Event) Decision { return Decision{Events: facts} }

// An Effect is a message that is owed, or a timer if it has no Message. It may
// be carried out twice.
type Effect struct {
	// ID is the same for as long as the same thing is owed.
	ID string
	// NotBefore is a deadline from the log, so it holds across restarts.
	NotBefore time.Time
	// Allowance is a timer's least wait in this process, with the log in reach. It gives
	// agents time to be heard before a deadline that passed during an outage is acted on.
	Allowance time.Duration
	Message   reactor.Message
	Timeout   time.Duration
	// Then turns the answer into a command for the entity. Without a command,
	// an error means "try again" and anything else "done".
	Then func(reactor.Result, error) reactor.Message
}

// OnSuccess makes a Then that gives the command unless there was an error.
func OnSuccess(command reactor.Message) func(reactor.Result, error) reactor.Message {
	return func(_ reactor.Result, err error) reactor.Message {
		if err != nil {
			return nil
		}
		return command
	}
}

// Accepted answers a command that was not refused.
type Accepted struct {
	UID string
	// Seq is the commit from which the command holds.
	Seq       uint64
	Unchanged bool
}
