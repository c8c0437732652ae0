// Package launch holds the rules of one request to a provider. It is recorded
// before it is sent, so that no crash can buy a machine that the log does not
// know of, or buy one twice.
package launch

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// launchTimeout is long, since a repeat cannot overtake the call that it repeats.
const launchTimeout = 2 * time.Minute

// Rules are the pure functions of a launch.
type Rules struct {
	// Deadline is how long the outcome of a launch may stay unknown.
	Deadline time.Duration
}

// State is the fold of one launch's commits.
type State struct {
	id       string
	request  events.LaunchRequested
	machines []events.Machine
	open     bool
	trouble  string
}

func (s State) filled() bool { return len(s.machines) > 0 }

// Summary is what the other actors need to know of the launch.
func (s State) Summary() protocol.LaunchSummary {
	summary := protocol.LaunchSummary{ID: s.id, Shape: s.request.Shape, Count: s.request.Count, Open: s.open, Trouble: s.trouble}
	if s.filled() {
		summary.Count = len(s.machines)
	}
	return summary
}

// The results of effects.
type (
	answered struct {
		about
		machines []events.Machine
		err      error
	}
	enrolled struct{ about }
	overdue  struct{ about }
)

type about struct{ id string }

func (a about) To() reactor.Address { return events.LaunchKey(a.id) }

// Decide gives the events that a command leads to, or a refusal.
func (r Rules) Decide(s State, command reactor.Message, now time.Time) (shell.Decision, error) {
	switch c := command.(type) {
	case protocol.OrderCells:
		if s.id == "" {
			return shell.Record(events.LaunchRequested{Shape: c.Shape, Count: c.Count, Deadline: now.Add(r.Deadline).UTC()}), nil
		}
	case answered:
		if s.open && !s.filled() {
			return s.answered(c), nil
		}
	case overdue:
		// A machine that comes after all joins as a node, or is found as an orphan.
		if s.open && !s.filled() {
			return shell.Record(events.LaunchClosed{Reason: "Overdue", Message: cmp.Or(s.trouble, "the provider did not answer")}), nil
		}
	case enrolled:
		if s.open {
			return shell.Record(events.LaunchClosed{}), nil
		}
	case protocol.Disown:
		if s.open {
			return shell.Decision{}, commands.Refuse(commands.Conflict, "launch %s is open", s.id)
		}
		if s.id == "" {
			return shell.Record(events.LaunchClosed{Reason: "Unrecorded", Message: "a machine names this launch, and the log does not have it"}), nil
		}
	default:
		return shell.Decision{}, fmt.Errorf("a launch does not take %T", command)
	}
	return shell.Decision{}, nil
}

func (s State) answered(c answered) shell.Decision {
	switch class := fault.ClassOf(c.err); {
	case c.err == nil && len(c.machines) > 0:
		return shell.Record(events.LaunchFilled{Machines: c.machines})
	case c.err == nil:
		return shell.Record(events.LaunchClosed{Reason: string(fault.NoCapacity), Message: "the provider launched nothing"})
	case class == fault.NoCapacity || class == fault.Permanent:
		return shell.Record(events.LaunchClosed{Reason: string(class), Message: c.err.Error()})
	case s.trouble == "": // Once is enough: the tries go on, and must not fill the log.
		return shell.Record(events.LaunchDelayed{Message: c.err.Error()})
	}
	return shell.Decision{}
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	s.id = in.Name
	switch e := event.(type) {
	case events.LaunchRequested:
		s.request, s.open = e, true
	case events.LaunchDelayed:
		s.trouble = e.Message
	case events.LaunchFilled:
		s.machines, s.trouble = e.Machines, ""
	case events.LaunchClosed:
		s.open, s.trouble = false, e.Message
	}
	return s
}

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
	}
	return []shell.Effect{{
		ID:      "launch",
		Message: protocol.LaunchMachines{Launch: s.id, Shape: s.request.Shape, Count: s.request.Count},
		Timeout: launchTimeout,
		Then: func(result reactor.Result, err error) reactor.Message {
			machines, _ := result.([]events.Machine)
			return answered{about{s.id}, machines, err}
		},
	}, {
		ID:        "deadline",
		NotBefore: s.request.Deadline,
		Delay:     min(protocol.ReconnectAllowance, r.Deadline),
		Then:      shell.OnSuccess(overdue{about{s.id}}),
	}}
}
