package node

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// outputDeadline is how long a released cell may take to hand over its output.
const outputDeadline = 60 * time.Second

// terminated is the provider's confirmation.
type terminated struct{ node string }

func (t terminated) To() reactor.Address { return events.NodeKey(t.node) }

// Effects lists what the node owes.
func (Rules) Effects(s State) []shell.Effect {
	if !s.Exists() {
		return nil
	}
	return append(s.owedToMachine(), s.owedToHolder()...)
}

func (s State) owedToMachine() []shell.Effect {
	switch {
	case s.Terminated:
		return nil
	case s.Ending != nil:
		return []shell.Effect{{
			ID:      "terminate",
			Message: protocol.TerminateMachine{Machine: s.Machine, Routes: s.Slot.routes},
			Then:    shell.OnSuccess(terminated{s.Machine.ID}),
		}}
	case s.Slot.released():
		return s.collectOutput()
	case s.booting():
		allowed := s.bootDeadline.Sub(s.RegisteredAt).Round(time.Second)
		return []shell.Effect{{
			ID:        "boot-deadline",
			NotBefore: s.bootDeadline,
			Delay:     min(protocol.ReconnectAllowance, allowed),
			Then:      s.thenEnd(protocol.EndBootTimeout, fmt.Sprintf("the cell did not report within %s", allowed)),
		}}
	}
	return nil
}

// collectOutput leads from a release to the termination: a cell that has held a
// workload never takes another.
func (s State) collectOutput() []shell.Effect {
	if s.Readiness.Ready == corev1.ConditionUnknown {
		return []shell.Effect{{ID: "end", Then: s.thenEnd(protocol.EndUsed, "the cell is silent, so some output may be missing")}}
	}
	return []shell.Effect{{
		ID:      "scrub",
		Message: protocol.Scrub{Claim: *s.Slot.Holder},
		Then:    s.thenEnd(protocol.EndUsed, ""),
	}, {
		ID:        "scrub-deadline",
		NotBefore: s.Slot.releasedAt.Add(outputDeadline),
		Delay:     protocol.ReconnectAllowance,
		Then:      s.thenEnd(protocol.EndUsed, "the cell did not hand over its output in time"),
	}}
}

func (s State) thenEnd(reason, message string) func(reactor.Result, error) reactor.Message {
	return shell.OnSuccess(protocol.EndNode{Node: s.Machine.ID, Reason: reason, Message: message})
}

func (s State) owedToHolder() []shell.Effect {
	switch holder := s.Slot.Holder; {
	case holder == nil || s.Slot.released():
		return nil
	case s.Ending != nil:
		return []shell.Effect{{
			ID:      "evict",
			Message: protocol.Evict{Claim: *holder, Message: s.Ending.Message, Reclaimed: s.Ending.Reason == protocol.EndReclaimed},
		}}
	case s.revision > s.Slot.grantRevision:
		return []shell.Effect{{
			ID: fmt.Sprintf("readiness/%d", s.revision),
			Message: protocol.NodeReadiness{
				Claim: *holder, Revision: s.revision,
				Ready: s.ready(), Reason: s.Readiness.Reason, Message: s.Readiness.Message,
			},
		}}
	}
	return nil
}
