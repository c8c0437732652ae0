// Package launch holds the rules of one request to a provider. It is recorded
// before it is sent, so that no crash can buy a machine that the log does not
// know of, or buy one twice.
package launch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// launchTimeout is long, since a repeat cannot overtake the call that it repeats.
const launchTimeout = 2 * time.Minute

var tryBackoff = backoff.Policy{First: time.Second, Cap: time.Minute}

// Rules are the pure functions of a launch.
type Rules struct {
	// Deadline is how long a launch is tried while its outcome is unknown.
	Deadline time.Duration
	// Settle, if set, is how long a machine may take to show in a listing. An
	// overdue launch then stays open until a listing has told its outcome, so that
	// nothing is bought in its place before that.
	Settle time.Duration
}

// State is the fold of one launch's commits.
type State struct {
	id       string
	request  events.LaunchRequested
	machines []events.Machine
	open     bool
	trouble  string
	class    fault.Class
	tries    int
	retryAt  time.Time
	halted   bool
}

func (s State) filled() bool { return len(s.machines) > 0 }

func (s State) unknown() bool { return s.open && !s.filled() }

// Summary is what the other actors need to know of the launch.
func (s State) Summary() protocol.LaunchSummary {
	summary := protocol.LaunchSummary{
		ID: s.id, Shape: s.request.Shape, Count: s.request.Count, Open: s.open,
		Unanswered: s.unknown() && s.trouble == "" && !s.halted, Trouble: s.trouble, Class: s.class, Tries: s.tries, RetryAt: s.retryAt,
	}
	if s.filled() {
		summary.Count = len(s.machines)
	}
	return summary
}

// The results of effects.
type (
	answered struct {
		about
		// tries is the count when the request was sent.
		tries    int
		machines []events.Machine
		err      error
	}
	listed struct {
		about
		machines []events.Machine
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
		if s.unknown() {
			return r.answered(s, c, now), nil
		}
	case overdue:
		if s.unknown() && !s.halted {
			return r.overdue(s, now), nil
		}
	case listed:
		if s.unknown() {
			return s.conclude(c.machines), nil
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

func (r Rules) answered(s State, c answered, now time.Time) shell.Decision {
	// A cloud may refuse a request before it looks at the token, and so without
	// saying what came of the earlier tries.
	conclusive := s.tries == 0 || r.Settle == 0
	switch class := fault.ClassOf(c.err); {
	case c.err == nil && len(c.machines) > 0:
		return shell.Record(events.LaunchFilled{Machines: c.machines})
	case c.err == nil:
		return shell.Record(events.LaunchClosed{Reason: string(fault.NoCapacity), Message: "the provider launched nothing"})
	case class == fault.NoCapacity || class == fault.OverQuota || class == fault.Permanent && conclusive:
		return shell.Record(events.LaunchClosed{Reason: string(class), Message: c.err.Error()})
	case c.tries != s.tries || s.halted:
		return shell.Decision{}
	}
	tries := s.tries + 1
	return shell.Record(events.LaunchDelayed{Message: c.err.Error(), Tries: tries, RetryAt: now.Add(tryBackoff.Delay(tries, s.id)).UTC()})
}

func (r Rules) overdue(s State, now time.Time) shell.Decision {
	if r.Settle > 0 {
		return shell.Record(events.LaunchHalted{SettledAt: now.Add(r.Settle).UTC()})
	}
	return s.conclude(nil)
}

// conclude gives a launch up unless it has bought something. A machine that comes
// after all joins as a node, or is found as an orphan.
func (s State) conclude(listing []events.Machine) shell.Decision {
	bought := slices.DeleteFunc(slices.Clone(listing), func(m events.Machine) bool { return m.Launch != s.id })
	if len(bought) > 0 {
		return shell.Record(events.LaunchFilled{Machines: bought})
	}
	return shell.Record(events.LaunchClosed{Reason: "Overdue", Message: cmp.Or(s.trouble, "the provider did not answer")})
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	s.id = in.Name
	switch e := event.(type) {
	case events.LaunchRequested:
		s.request, s.open = e, true
	case events.LaunchDelayed:
		s.trouble, s.tries, s.retryAt = e.Message, e.Tries, e.RetryAt
	case events.LaunchHalted:
		s.halted, s.retryAt = true, e.SettledAt
	case events.LaunchFilled:
		s.machines, s.trouble = e.Machines, ""
	case events.LaunchClosed:
		s.open, s.trouble, s.class = false, e.Message, fault.Class(e.Reason)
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
	case s.halted:
		return []shell.Effect{{
			ID:        "list",
			NotBefore: s.retryAt,
			Message:   protocol.ListMachines{},
			Then: func(result reactor.Result, err error) reactor.Message {
				if err != nil {
					return nil
				}
				return listed{about{s.id}, result.([]events.Machine)}
			},
		}}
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
		Delay:     min(protocol.ReconnectAllowance, r.Deadline),
		Then:      shell.OnSuccess(overdue{about{s.id}}),
	}}
}
