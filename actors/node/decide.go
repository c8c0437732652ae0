package node

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// Decide gives the events that a command leads to, or a refusal.
func (r Rules) Decide(s State, command reactor.Message, now time.Time) (shell.Decision, error) {
	switch c := command.(type) {
	case protocol.Register:
		return shell.Record(r.register(s, c.Machine, now)...), nil
	case protocol.Join:
		return r.join(s, c, now)
	case protocol.SetReadiness:
		return s.setReadiness(c), nil
	case protocol.ClaimSlot:
		return s.claim(c)
	case protocol.ReleaseSlot:
		return s.release(c.Claim), nil
	case protocol.EndNode:
		return s.end(c)
	case protocol.Condemn:
		return s.condemn(c.Machine)
	case terminated:
		return s.terminated(), nil
	}
	return shell.Decision{}, fmt.Errorf("a node does not take %T", command)
}

func (r Rules) register(s State, machine events.Machine, now time.Time) events.List {
	if s.Exists() {
		return nil // A late launch never revives a terminated cell.
	}
	return events.List{events.NodeRegistered{
		Machine: machine, BootDeadline: now.Add(r.BootDeadline).UTC(), Heartbeat: metav1.Duration{Duration: r.Heartbeat},
	}}
}

func (r Rules) join(s State, c protocol.Join, now time.Time) (shell.Decision, error) {
	switch {
	case s.Ending != nil:
		return shell.Decision{}, commands.Refuse(commands.Forbidden, "node %s has been ended", c.Machine.ID)
	case s.Key == c.Key:
		return shell.Decision{}, nil
	case s.Key != "":
		return shell.Decision{}, commands.Refuse(commands.Forbidden, "node %s has joined with another key", c.Machine.ID)
	}
	return shell.Record(append(r.register(s, c.Machine, now), events.NodeJoined{Key: c.Key})...), nil
}

func (s State) setReadiness(c protocol.SetReadiness) shell.Decision {
	if !s.Exists() || s.Ending != nil || (c.Ready == s.Readiness.Ready && c.Reason == s.Readiness.Reason) {
		return shell.Decision{}
	}
	change := events.ReadinessChanged{Ready: c.Ready, Reason: c.Reason, Message: c.Message}
	if s.booting() {
		change.Info = &c.Info
	}
	return shell.Record(change)
}

func (s State) claim(c protocol.ClaimSlot) (shell.Decision, error) {
	var why string
	switch {
	case s.Slot.heldBy(c.Claim):
		return shell.Decision{}, nil
	case s.Ending != nil:
		why = "is ending"
	case !s.ready():
		why = "is not ready"
	case c.Claim.Slot != protocol.WorkloadSlot:
		why = "has no such slot"
	case s.Slot.Holder != nil:
		why = "is taken"
	case c.Claim.Epoch != s.Slot.Epoch:
		why = "is at another epoch"
	default:
		return shell.Record(events.SlotClaimed{Claim: c.Claim, PatienceSeconds: c.PatienceSeconds, Routes: c.Routes}), nil
	}
	return shell.Decision{}, commands.Refuse(commands.Conflict, "node %s %s", c.Claim.Node, why)
}

// release acknowledges only when the claim can neither run nor win any more.
func (s State) release(claim events.Claim) shell.Decision {
	cleared := events.SlotCleared{Slot: claim.Slot, Epoch: claim.Epoch}
	released := events.SlotReleased{Slot: claim.Slot, Epoch: claim.Epoch}
	switch {
	case !s.Exists() || claim.Epoch > s.Slot.Epoch:
		return shell.Decision{Withhold: true} // This controller is behind.
	case claim.Epoch < s.Slot.Epoch:
		return shell.Decision{}
	case s.Slot.Holder == nil:
		return shell.Record(cleared) // The claim may still be on its way.
	case !s.Slot.heldBy(claim):
		return shell.Decision{}
	case s.Terminated:
		return shell.Record(released, cleared)
	case !s.Slot.released():
		return shell.Decision{Events: events.List{released}, Withhold: true}
	}
	return shell.Decision{Withhold: true}
}

func (s State) end(c protocol.EndNode) (shell.Decision, error) {
	if s.Ending != nil {
		return shell.Decision{}, nil
	}
	if !s.Exists() || !s.warrants(c.Reason) {
		return shell.Decision{}, commands.Refuse(commands.Conflict, "node %s cannot be ended as %s now", c.Node, c.Reason)
	}
	return shell.Record(events.NodeEnding{Reason: c.Reason, Message: c.Message}), nil
}

// warrants checks a reason to end the node against what has happened since
// somebody thought of it.
func (s State) warrants(reason string) bool {
	switch reason {
	case protocol.EndUsed:
		return s.Slot.released()
	case protocol.EndSurplus, protocol.EndUnfit:
		return s.Slot.Holder == nil
	case protocol.EndBootTimeout:
		return s.booting()
	case protocol.EndSilent:
		return !s.ready()
	}
	return reason == protocol.EndGone || reason == protocol.EndReclaimed
}

func (s State) condemn(machine events.Machine) (shell.Decision, error) {
	ending := events.NodeEnding{Reason: protocol.EndOrphaned, Message: "two listings showed the machine, and no node accounts for it"}
	switch {
	case !s.Exists():
		return shell.Record(events.NodeRegistered{Machine: machine}, ending), nil
	case s.Terminated:
		return shell.Record(ending), nil
	}
	return shell.Decision{}, commands.Refuse(commands.Conflict, "node %s accounts for the machine", machine.ID)
}

func (s State) terminated() shell.Decision {
	switch {
	case s.Ending == nil || s.Terminated:
		return shell.Decision{}
	case s.Slot.released():
		return shell.Record(events.NodeTerminated{}, events.SlotCleared{Slot: s.Slot.Holder.Slot, Epoch: s.Slot.Epoch})
	}
	return shell.Record(events.NodeTerminated{})
}
