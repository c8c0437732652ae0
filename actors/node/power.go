package node

import (
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// A cell is stopped for one of two reasons. A warm pool has it stopped before its first workload, and started for a pod.
// Or it stops by itself to keep a result that it could not deliver, and is started again to hand that over.

// StopDeadline is how long the daemon pods may take to leave and the machine to stop.
const StopDeadline = 15 * time.Minute

const (
	// powerTimeout is long, since a start first waits for a stop that is under way.
	powerTimeout = 2 * time.Minute
	// maxUnheardStarts keeps a cell whose agent is broken from being started for ever.
	maxUnheardStarts = 10
)

var startBackoff = backoff.Policy{First: 2 * time.Second, Cap: 10 * time.Minute}

var (
	errStopOverdue  = fmt.Errorf("the cell was not stopped within %s", StopDeadline)
	errStartOverdue = errors.New("the provider did not accept the start in time")
)

// power is what the log says of a cell's stops and starts.
type power struct {
	state protocol.Power
	// since is when state began.
	since time.Time
	// byItself says that it has once been found stopped.
	byItself bool
	// starts counts all starts, and unheard those since the agent was last heard.
	starts, unheard int
	// deadline is that of the start under way, and refusals counts the times that it was refused.
	deadline time.Time
	refusals int
	delay    events.NodeStartDelayed
}

// The results of effects.
type (
	stopAnswered struct {
		node   string
		starts int
		err    error
	}
	startAnswered struct {
		node             string
		starts, refusals int
		err              error
	}
)

func (a stopAnswered) To() reactor.Address  { return events.NodeKey(a.node) }
func (a startAnswered) To() reactor.Address { return events.NodeKey(a.node) }

// isAt reports whether a message is about the present state of a cell that is not ending.
func (s State) isAt(state protocol.Power, starts int) bool {
	return s.Exists() && !s.Machine.IsHost() && s.Ending == nil && s.power.state == state && s.power.starts == starts
}

// mayKeepResult holds after a restore too, since the log may not know the cell's workload.
func (s State) mayKeepResult() bool {
	return len(s.Workloads()) > 0 && !s.closing() || s.awaitsReport || s.SetAside != nil
}

// bootTime is how long a machine has to become Ready.
func (r Rules) bootTime(machine events.Machine) time.Duration {
	return max(r.BootDeadline, time.Duration(machine.BootSeconds)*time.Second)
}

func (s State) stop(c protocol.StopCell) (entity.Decision, error) {
	switch {
	case s.isAt(protocol.Stopping, c.Starts), s.isAt(protocol.Stopped, c.Starts):
		return entity.Decision{}, nil
	case !s.isAt(protocol.Running, c.Starts), s.Stage() != commands.StageIdle, !s.ready(), s.resyncing():
		return entity.Decision{}, commands.Refuse(commands.Conflict, "node %s cannot be stopped now", c.Node)
	}
	return entity.Record(events.NodeStopping{}), nil
}

func (s State) stopAnswered(c stopAnswered) entity.Decision {
	switch {
	case !s.isAt(protocol.Stopping, c.starts):
		return entity.Decision{}
	case c.err != nil:
		return entity.Record(events.NodeEnding{Reason: protocol.EndStopFailed, Message: c.err.Error()})
	}
	return entity.Record(events.NodeStopped{})
}

func (r Rules) start(s State, c protocol.StartCell, now time.Time) (entity.Decision, error) {
	switch {
	case s.power.starts > c.Starts:
		return entity.Decision{}, nil
	case !s.isAt(protocol.Stopped, c.Starts):
		return entity.Decision{}, commands.Refuse(commands.Conflict, "node %s cannot be started now", c.Node)
	}
	return entity.Record(events.NodeStarting{Deadline: now.Add(r.BootDeadline).UTC()}), nil
}

func (r Rules) startAnswered(s State, c startAnswered, now time.Time) entity.Decision {
	switch {
	case !s.isAt(protocol.Starting, c.starts):
		return entity.Decision{}
	case c.err == nil:
		return entity.Record(events.NodeStarted{BootDeadline: now.Add(r.bootTime(s.Machine)).UTC()})
	case !s.mayKeepResult():
		return entity.Record(events.NodeEnding{Reason: protocol.EndStartFailed, Message: c.err.Error()})
	case c.refusals != s.power.refusals:
		return entity.Decision{}
	}
	retryAt := now.Add(startBackoff.Delay(c.refusals+1, c.node))
	return entity.Record(events.NodeStartDelayed{Message: c.err.Error(), RetryAt: retryAt.UTC()})
}

// foundStopped leaves a cell that is set aside as it is, since only a user knows what its result is worth.
func (s State) foundStopped(c protocol.FoundStopped) (entity.Decision, error) {
	gone := protocol.EndNode{Node: c.Node, Reason: protocol.EndGone, Message: "the machine has stopped", Signs: c.Signs}
	switch {
	case !s.isAt(protocol.Running, c.Starts):
		return entity.Decision{}, nil
	case s.SetAside != nil:
		return entity.Record(events.NodeStopped{ByItself: true, At: c.At}), nil
	case !s.mayKeepResult():
		return s.end(gone)
	case s.power.unheard >= maxUnheardStarts:
		gone.Message = fmt.Sprintf("the machine was started %d times, and stopped again each time without a word", maxUnheardStarts)
		return s.end(gone)
	}
	return entity.Record(
		events.NodeStopped{ByItself: true, At: c.At},
		events.ReadinessChanged{
			Ready: corev1.ConditionUnknown, Reason: protocol.ReasonCellStopped,
			Message: "the cell had stopped, and is being started to hand over what it has kept",
		},
		events.NodeStarting{},
	), nil
}

// owedForPower lists what a cell owes that is stopping or starting.
func (c cell) owedForPower() []entity.Effect {
	if c.power.state == protocol.Stopping {
		return c.owedForStop()
	}
	if c.power.state == protocol.Starting {
		return c.owedForStart()
	}
	return nil
}

// owedForStop lets the daemon pods leave first, so that none of their Secrets stays on the disk.
func (c cell) owedForStop() []entity.Effect {
	id, starts := c.Machine.ID, c.power.starts
	effects := []entity.Effect{{
		ID: fmt.Sprint("stop-deadline/", starts), NotBefore: c.power.since.Add(StopDeadline), GracePeriod: powerTimeout,
		Then: entity.OnSuccess(stopAnswered{id, starts, errStopOverdue}),
	}}
	if len(c.Holders()) > 0 {
		return effects
	}
	return append(effects, entity.Effect{
		ID: fmt.Sprint("stop/", starts), Message: protocol.StopMachine{ID: id}, Timeout: powerTimeout,
		Then: onCertainOutcome(func(err error) reactor.Message { return stopAnswered{id, starts, err} }),
	})
}

func (c cell) owedForStart() []entity.Effect {
	id, p := c.Machine.ID, c.power
	effects := []entity.Effect{{
		ID: fmt.Sprint("start/", p.starts, "/", p.refusals), NotBefore: p.delay.RetryAt,
		Message: protocol.StartMachine{ID: id}, Timeout: powerTimeout,
		Then: onCertainOutcome(func(err error) reactor.Message { return startAnswered{id, p.starts, p.refusals, err} }),
	}}
	if c.mayKeepResult() {
		return effects
	}
	return append(effects, entity.Effect{
		ID: fmt.Sprint("start-deadline/", p.starts), NotBefore: p.deadline, GracePeriod: protocol.ReconnectGracePeriod,
		Then: entity.OnSuccess(startAnswered{id, p.starts, p.refusals, errStartOverdue}),
	})
}

// onCertainOutcome has a call repeated until the provider has either done it or refused it.
func onCertainOutcome(then func(error) reactor.Message) func(reactor.Result, error) reactor.Message {
	return entity.OnOutcome(func(err error) reactor.Message {
		if err != nil && !fault.ClassOf(err).IsRefusal() {
			return nil
		}
		return then(err)
	})
}

func (s State) evolvePower(event events.Event, in events.Commit) State {
	p := &s.power
	switch e := event.(type) {
	case events.NodeStopping:
		p.state, p.since = protocol.Stopping, in.Time
	case events.NodeStopped:
		p.state, p.since, p.byItself = protocol.Stopped, in.Time, p.byItself || e.ByItself
		s.Readiness, s.ReadinessAt = events.ReadinessChanged{}, in.Time
	case events.NodeStarting:
		p.state, p.since, p.deadline = protocol.Starting, in.Time, e.Deadline
		p.starts++
		p.unheard++
	case events.NodeStartDelayed:
		p.refusals, p.delay = p.refusals+1, e
	case events.NodeStarted:
		p.state, p.since = protocol.Running, in.Time
		p.refusals, p.delay = 0, events.NodeStartDelayed{}
		s.bootDeadline = e.BootDeadline
	}
	return s
}
