// Package entity runs an entity: it loads, decides, appends, replies and tracks
// effects. It is written once for all entities, and knows none of them.
package entity

import (
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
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
	// ByWallClock makes a timer follow the clock when that is set, or when the machine has slept.
	ByWallClock bool
	// GracePeriod is the least time that a timer waits in this process while the log is reachable. If a
	// deadline passed during an outage, agents get that long to be heard before the timer fires.
	GracePeriod time.Duration
	Message     reactor.Message
	Timeout     time.Duration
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

// OnOutcome makes a Then for a message whose outcome is only its error.
func OnOutcome(then func(error) reactor.Message) func(reactor.Result, error) reactor.Message {
	return func(_ reactor.Result, err error) reactor.Message { return then(err) }
}

// Asking gives the effect with a question as its message. Then turns the answer into a command.
func Asking[A any](effect Effect, question reactor.Question[A], then func(A, error) reactor.Message) Effect {
	effect.Message = question
	effect.Then = func(result reactor.Result, err error) reactor.Message {
		return then(reactor.AnswerTo(question, result, err))
	}
	return effect
}

// Command makes a call whose message is a command for an entity.
func Command(env reactor.Env, call reactor.Call, reply func(Accepted, error)) reactor.Cancel {
	return env.Call(call, func(result reactor.Result, err error) { reply(AcceptedOf(result, err)) })
}

// AcceptedOf gives an entity's answer its type.
func AcceptedOf(result reactor.Result, err error) (Accepted, error) {
	accepted, _ := result.(Accepted) // With an error, the result is nil.
	return accepted, err
}

// Accepted answers a command that was not refused.
type Accepted struct {
	UID string
	// Seq is the commit from which the command holds.
	Seq       uint64
	Unchanged bool
}
