package launch

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// launchTimeout is long, since a repeat cannot overtake the call that it repeats.
const launchTimeout = 2 * time.Minute

// Effects lists what the launch owes.
func (r Rules) Effects(s State) []shell.Effect {
	switch {
	case !s.open:
		return nil
	case s.filled():
		return []shell.Effect{{
			ID:      "enroll",
			Message: protocol.Enroll{Machines: s.machines},
			Then:    shell.OnSuccess(enrolled{about{s.id}}),
		}}
	case s.goingDown: // Somebody is waiting, and a listing with every machine is proof at any time.
		return []shell.Effect{s.list("list", s.retryAt, false), s.list("list-early", time.Time{}, true)}
	case s.halted:
		return []shell.Effect{s.list("list", s.retryAt, false)}
	case r.OnlyDown && r.Settle > 0:
		return []shell.Effect{{ID: "halt", Then: shell.OnSuccess(Halt{s.id})}}
	}
	return []shell.Effect{{
		ID:        fmt.Sprint("launch/", s.tries),
		NotBefore: s.retryAt,
		Message:   protocol.LaunchMachines{Launch: s.id, Shape: s.request.Shape, Count: s.request.Count},
		Timeout:   launchTimeout,
		Then: func(result reactor.Result, err error) reactor.Message {
			machines, _ := result.([]events.Machine)
			return answered{about{s.id}, s.tries, machines, err}
		},
	}, {
		ID:        "deadline",
		NotBefore: s.request.Deadline,
		Allowance: min(protocol.ReconnectAllowance, r.Deadline),
		Then:      shell.OnSuccess(overdue{about{s.id}}),
	}}
}

func (s State) list(id string, notBefore time.Time, early bool) shell.Effect {
	return shell.Effect{
		ID:        id,
		NotBefore: notBefore,
		Message:   protocol.ListMachines{},
		Then: func(result reactor.Result, err error) reactor.Message {
			if err != nil {
				return nil
			}
			return listed{about{s.id}, result.([]events.Machine), early}
		},
	}
}
