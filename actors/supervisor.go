package actors

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
)

// crashWindow is how soon after one panic another counts as "in succession".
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
	c.count, c.last = c.count+1, now
}

// A crash is what an actor panics with, once it has logged the real cause.
type crash struct{ count int }

// A guardian restarts the actors of one kind, each by itself, with capped
// backoff and for ever. protoactor's own strategies either stop an actor for
// good or have no cap. It is for the reactor to give up, by way of Env.Crashes.
type guardian struct {
	// kind is never read. protoactor tells guardians apart by their addresses,
	// which those of no size could share.
	kind events.Kind
}

func (*guardian) HandleFailure(_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	failure, _ := reason.(crash)
	time.AfterFunc(restartBackoff.Delay(failure.count, child.Id), func() { supervisor.RestartChildren(child) })
}
