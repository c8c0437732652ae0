// Package reactor is the shape of every actor's logic: code that reacts to
// messages, and has no goroutine, clock or I/O of its own. It gets those from
// an Env, which is a protoactor actor in the product and a seeded queue in the
// simulator.
package reactor

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/cellactor/cellactor/events"
)

// An Address names a reactor, or a part of the world outside such as the log.
type Address = events.Key

// A Message knows where it is going.
type Message interface{ To() Address }

// A Result is an answer without its type. Only the code that carries messages handles it: see Question.
type Result any

// A Reply takes the answer to a message.
type Reply func(Result, error)

// NoReply discards an answer.
func NoReply(Result, error) {}

// An Origin is what a commit records about the command behind it.
type Origin struct {
	By    string
	Cause string
	// Request, if set, makes a repeat of the command get the first answer.
	Request string
	DryRun  bool
}

// A Request is a message on its way to being answered.
type Request struct {
	Message Message
	From    Address
	Origin  Origin
	// Deadline, if set, is when the asker stops listening.
	Deadline time.Time
	// Reply does not block. Only its first call counts.
	Reply Reply
}

// Expired reports whether the asker has stopped listening.
func (r Request) Expired(now time.Time) bool {
	return !r.Deadline.IsZero() && now.After(r.Deadline)
}

// DefaultTimeout applies to a Call that sets none.
const DefaultTimeout = 30 * time.Second

// A Call is a question that may be lost, repeated or overtaken on its way.
type Call struct {
	Message Message
	// Cause is recorded with whatever the message commits.
	Cause string
	// By, if set, is the user on whose behalf it is sent.
	By      string
	Timeout time.Duration
	// Bare runs a call that leaves the actor system without a child actor. It is for calls to the log, which are the most frequent.
	Bare bool
}

// Cancel keeps a callback from being called. It cannot take back a message.
type Cancel func()

// An Env is all that a reactor has of the world. Callbacks run one at a time
// with the reactor's Receive, and never from inside the method that got them.
type Env interface {
	Now() time.Time
	// NewID gives a fresh UUID.
	NewID() string
	// Call sends a message, from a supervised child if it leaves the process. The reply is called once: with the
	// answer, with a fault.Unreachable error after the timeout, or with a fault.Transient error if the child panicked.
	Call(Call, Reply) Cancel
	After(time.Duration, func()) Cancel
	// Tell delivers a message to a reactor of this process, in order.
	Tell(Address, Message)
	// Crashes counts the panics, in quick succession, that led to this start.
	Crashes() int
	// Retire says that the reactor has nothing under way, and may be thrown away
	// until its next message.
	Retire()
	Log() *slog.Logger
}

// A Reactor gets Start once, and then its messages one at a time.
type Reactor interface {
	Start()
	Receive(Request)
}

// Request makes the request that carries a call from an address.
func (c Call) Request(from Address, now time.Time, reply Reply) Request {
	return Request{
		Message:  c.Message,
		From:     from,
		Origin:   Origin{By: cmp.Or(c.By, from.String()), Cause: c.Cause},
		Deadline: now.Add(cmp.Or(c.Timeout, DefaultTimeout)),
		Reply:    reply,
	}
}
