package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

// crashWindow is the longest gap between two panics that count as successive.
const crashWindow = time.Minute

var restartBackoff = backoff.Policy{First: 10 * time.Millisecond, Cap: 10 * time.Second}

// crashes counts an actor's panics in quick succession.
type crashes struct {
	count int
	last  time.Time
}

func (c *crashes) note(now time.Time) {
	if now.Sub(c.last) > crashWindow {
		c.count = 0
	}
	c.count++
	c.last = now
}

// A crash is what an actor panics with, once it has logged the real cause.
type crash struct{ count int }

// A guardian restarts the actors of one kind, each by itself, with capped backoff and for ever. protoactor's own
// strategies either stop an actor for good or have no cap. A reactor that should give up reads Env.Crashes.
type guardian struct {
	// kind is never read. protoactor tells guardians apart by pointer, and pointers to empty structs may be equal.
	kind events.Kind
}

func (*guardian) HandleFailure(
	_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any,
) {
	failure, _ := reason.(crash)
	time.AfterFunc(restartBackoff.Delay(failure.count, child.Id), func() { supervisor.RestartChildren(child) })
}
