package node

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/output"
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
	case protocol.WriteOff:
		return s.writeOff(c)
	case scrubbed:
		return s.scrubbed(c.claim), nil
	case protocol.Doubt:
		return s.doubt(), nil
	case accounted:
		return s.accounted(c), nil
	case protocol.SetAside:
		return r.setAside(s, c.Machine, now), nil
	case protocol.Declare:
		return r.declare(s, c, now)
	case protocol.Withdraw:
		return s.withdraw(c), nil
	case protocol.Readmit:
		return shell.Decision{}, s.readmit(c)
	case protocol.Label, protocol.Taint, protocol.Cordon, protocol.Uncordon, protocol.DeleteNode:
		facts, err := s.obey(c, now)
		return shell.Record(facts...), err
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
	facts := events.List{events.NodeRegistered{
		Machine: machine, BootDeadline: now.Add(r.BootDeadline).UTC(), Heartbeat: metav1.Duration{Duration: r.Heartbeat},
	}}
	if len(r.CellLabels)+len(r.CellTaints) > 0 {
		facts = append(facts, events.NodeDeclared{Source: events.FromConfiguration, Labels: r.CellLabels, Taints: r.CellTaints})
	}
	return facts
}

func (r Rules) join(s State, c protocol.Join, now time.Time) (shell.Decision, error) {
	switch {
	case c.Machine.IsHost():
		return r.joinAsHost(s, c)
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
	change := events.ReadinessChanged{Ready: c.Ready, Reason: c.Reason, Message: c.Message}
	if s.booting() || s.Machine.IsHost() && c.Ready != corev1.ConditionUnknown && !equality.Semantic.DeepEqual(c.Info, s.Info) {
		change.Info = &c.Info
	}
	unchanged := change.Info == nil && c.Ready == s.Readiness.Ready && c.Reason == s.Readiness.Reason
	if !s.Exists() || s.Ending != nil || unchanged || s.Machine.IsHost() && s.Key == "" {
		return shell.Decision{}
	}
	return shell.Record(change)
}

func (s State) end(c protocol.EndNode) (shell.Decision, error) {
	if s.Ending != nil {
		return shell.Decision{}, nil
	}
	if !s.Exists() || s.Machine.IsHost() || !s.warrants(c.Reason) {
		return shell.Decision{}, commands.Refuse(commands.Conflict, "node %s cannot be ended as %s now", c.Node, c.Reason)
	}
	ending := events.NodeEnding{Reason: c.Reason, Message: c.Message}
	if protocol.IsLoss(c.Reason) {
		c.Signs.Log = output.AgentLogSubject(c.Node)
		ending.LastSigns = &c.Signs
	}
	return shell.Record(ending), nil
}

// warrants checks a reason to end the node against what has happened since
// somebody thought of it.
func (s State) warrants(reason string) bool {
	if s.SetAside == nil {
		switch reason {
		case protocol.EndUsed:
			return s.used()
		case protocol.EndSurplus, protocol.EndUnfit:
			return len(s.Workloads()) == 0 && !s.doubted
		case protocol.EndBootTimeout:
			return s.booting()
		case protocol.EndSilent:
			return !s.ready()
		}
	}
	return reason == protocol.EndGone || reason == protocol.EndReclaimed
}

func (s State) condemn(machine events.Machine) (shell.Decision, error) {
	ending := events.NodeEnding{Reason: protocol.EndOrphaned, Message: "two listings showed the machine, and no node accounts for it"}
	switch {
	case !s.Exists():
		return shell.Record(events.NodeRegistered{Machine: machine}, ending), nil
	case s.Terminated && !s.Machine.IsHost():
		return shell.Record(ending), nil
	}
	return shell.Decision{}, commands.Refuse(commands.Conflict, "node %s accounts for the machine", machine.ID)
}

func (s State) terminated() shell.Decision {
	if s.Ending == nil || s.Terminated {
		return shell.Decision{}
	}
	return shell.Record(s.clearingAll(events.NodeTerminated{})...)
}
