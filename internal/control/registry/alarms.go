package registry

import (
	"time"

	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// After a long outage many alarms are due at once, so each round wakes at most wakesPerRound entities of a kind.
const (
	wakesPerRound = 500
	wakeRound     = 100 * time.Millisecond
)

var alarmsAddress = reactor.Address{Kind: "alarms"}

// newAlarm says that an entity has begun a rest which ends at that time.
type newAlarm struct{ at time.Time }

func (newAlarm) To() reactor.Address { return alarmsAddress }

// alarms wakes the entities whose rest is over, such as a finished pod that is to expire.
// Its one timer stands in for an actor and a timer for each of them.
type alarms struct {
	registry *Registry
	env      reactor.Env
	// next is when the timer ends, and zero if there is none.
	next   time.Time
	cancel reactor.Cancel
}

func (a *alarms) Start() { a.ring() }

func (a *alarms) Receive(request reactor.Request) {
	if alarm, is := request.Message.(newAlarm); is {
		a.setFor(alarm.at)
	}
}

func (a *alarms) setFor(at time.Time) {
	if at.IsZero() || !a.next.IsZero() && !at.Before(a.next) {
		return
	}
	if a.cancel != nil {
		a.cancel()
	}
	a.next = at
	a.cancel = a.env.After(at.Sub(a.env.Now()), a.ring)
}

func (a *alarms) ring() {
	a.next = time.Time{}
	now := a.env.Now()
	for _, table := range a.registry.tables {
		due, next := table.TakeDue(now, wakesPerRound)
		for _, key := range due {
			a.env.Tell(key, entity.Wake{Address: key})
		}
		if len(due) == wakesPerRound {
			next = now.Add(wakeRound)
		}
		a.setFor(next)
	}
}
