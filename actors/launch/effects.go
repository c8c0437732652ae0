package launch

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// launchTimeout is long, since a repeat cannot overtake the call that it repeats.
const launchTimeout = 2 * time.Minute

// Effects lists what the launch owes.
func (r Rules) Effects(s State) []entity.Effect {
	switch {
	case !s.open:
		return nil
	case s.filled():
		return []entity.Effect{{
			ID:      "enroll",
			Message: protocol.Enroll{Machines: s.machines},
			Then:    entity.OnSuccess(enrolled{about{s.id}}),
		}}
	case s.goingDown: // A user is waiting, so list at once too: a listing that has every machine settles the outcome.
		return []entity.Effect{s.list("list", s.retryAt, false), s.list("list-early", time.Time{}, true)}
	case s.halted:
		return []entity.Effect{s.list("list", s.retryAt, false)}
	case r.OnlyDown && r.Settle > 0:
		return []entity.Effect{{ID: "halt", Then: entity.OnSuccess(protocol.Halt{Launch: s.id})}}
	}
	launch := protocol.LaunchMachines{Launch: s.id, Shape: s.request.Shape, Count: s.request.Count}
	try := entity.Effect{ID: fmt.Sprint("launch/", s.tries), NotBefore: s.retryAt, Timeout: launchTimeout}
	try = entity.Asking(try, launch, func(machines []events.Machine, err error) reactor.Message {
		return answered{about{s.id}, s.tries, machines, err}
	})
	return []entity.Effect{try, {
		ID:          "deadline",
		NotBefore:   s.request.Deadline,
		GracePeriod: min(protocol.ReconnectGracePeriod, r.Deadline),
		Then:        entity.OnSuccess(overdue{about{s.id}}),
	}}
}

func (s State) list(id string, notBefore time.Time, early bool) entity.Effect {
	effect := entity.Effect{ID: id, NotBefore: notBefore}
	return entity.Asking(effect, protocol.ListMachines{}, func(listing []events.Machine, err error) reactor.Message {
		if err != nil {
			return nil
		}
		return listed{about{s.id}, listing, early}
	})
}
