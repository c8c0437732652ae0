package node

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

const (
	// outputDeadline is how long a used cell may take to stop its daemon pods and
	// hand over its output.
	outputDeadline = 60 * time.Second
	// vacateEvery is how often a pod that tolerates a taint for a time is asked again.
	vacateEvery = 3 * time.Second
	// scrubEvery is short since the order may go to a connection that the agent has
	// abandoned, while an old copy of the pod runs on. A repeat waits its turn there.
	scrubEvery = 4 * time.Second
)

// The results of effects.
type (
	// terminated is the provider's confirmation.
	terminated struct{ node string }
	// scrubbed is the agent's.
	scrubbed struct{ claim events.Claim }
)

func (t terminated) To() reactor.Address { return events.NodeKey(t.node) }
func (s scrubbed) To() reactor.Address   { return events.NodeKey(s.claim.Node) }

// Effects lists what the node owes.
func (Rules) Effects(s State) []shell.Effect {
	if !s.Exists() {
		return nil
	}
	effects := append(s.owedToMachine(), s.owedSinceRestore()...)
	for _, slot := range s.slots {
		if slot.Holder != nil {
			effects = append(effects, s.owedFor(slot)...)
		}
	}
	return effects
}

func (s State) owedToMachine() []shell.Effect {
	switch {
	case s.Terminated || s.Machine.IsHost():
		return nil
	case s.Ending != nil:
		return []shell.Effect{{
			ID:      "terminate",
			Message: protocol.TerminateMachine{Machine: s.Machine, SaveLog: s.Ending.LastSigns != nil, AnyRoute: s.restored, Routes: s.slot(protocol.WorkloadSlot).routes},
			Then:    shell.OnSuccess(terminated{s.Machine.ID}),
		}}
	case s.used():
		return s.collectOutput()
	case s.booting() && s.SetAside == nil:
		allowed := s.bootDeadline.Sub(s.RegisteredAt).Round(time.Second)
		return []shell.Effect{{
			ID:        "boot-deadline",
			NotBefore: s.bootDeadline,
			Allowance: min(protocol.ReconnectAllowance, allowed),
			Then:      s.thenEnd(protocol.EndBootTimeout, fmt.Sprintf("the cell did not report within %s", allowed)),
		}}
	}
	return nil
}

// collectOutput leads from the workload's release to the termination. The daemon
// pods see that the cell is closing, and it waits a while for them to leave.
func (s State) collectOutput() []shell.Effect {
	if s.silent() {
		return []shell.Effect{{ID: "end", Then: s.thenEnd(protocol.EndUsed, "the cell is silent, so some output may be missing")}}
	}
	workload := s.slot(protocol.WorkloadSlot)
	scrub := shell.Effect{ID: "scrub", Message: protocol.Scrub{Claim: *workload.Holder}, Timeout: scrubEvery}
	if len(s.Holders()) == 1 {
		scrub.ID, scrub.Then = "last-scrub", s.thenEnd(protocol.EndUsed, "")
	}
	return []shell.Effect{scrub, {
		ID:        "scrub-deadline",
		NotBefore: workload.releasedAt.Add(outputDeadline),
		Allowance: protocol.ReconnectAllowance,
		Then:      s.thenEnd(protocol.EndUsed, "the cell did not stop its daemon pods and hand over its output in time"),
	}}
}

func (s State) thenEnd(reason, message string) func(reactor.Result, error) reactor.Message {
	return shell.OnSuccess(protocol.EndNode{Node: s.Machine.ID, Reason: reason, Message: message})
}

// owedFor is about a slot that is held.
func (s State) owedFor(slot slot) []shell.Effect {
	holder := *slot.Holder
	id := func(what string, revision uint64) string {
		return fmt.Sprint(what, "/", slot.Name, "/", slot.Epoch, "/", revision)
	}
	switch {
	case slot.Released && (s.Ending != nil || s.silent() || !s.Machine.IsHost() && slot.Name == protocol.WorkloadSlot):
		return nil
	case slot.Released:
		return []shell.Effect{{ID: id("scrub", 0), Message: protocol.Scrub{Claim: holder}, Timeout: scrubEvery, Then: shell.OnSuccess(scrubbed{holder})}}
	case s.Ending != nil:
		return []shell.Effect{{
			ID:      id("evict", 0),
			Message: protocol.Evict{Claim: holder, Message: s.Ending.Message, Reclaimed: s.Ending.Reason == protocol.EndReclaimed},
		}}
	case slot.WrittenOff != nil:
		return []shell.Effect{{ID: id("evict", 0), Message: protocol.Evict{Claim: holder, Message: slot.WrittenOff.Message}}}
	}
	var effects []shell.Effect
	if s.revision > slot.grantRevision {
		effects = append(effects, shell.Effect{ID: id("readiness", s.revision), Message: protocol.NodeReadiness{
			Claim: holder, Revision: s.revision, Ready: s.ready(), Reason: s.Readiness.Reason, Message: s.Readiness.Message,
		}})
	}
	if terms := s.termsFor(holder); (terms.Cordon.Drain || len(terms.Taints) > 0) && !protocol.IsDaemonSlot(slot.Name) {
		effects = append(effects, shell.Effect{ID: id("vacate", s.terms), Message: terms, Timeout: vacateEvery})
	}
	return effects
}

func (s State) termsFor(holder events.Claim) protocol.Vacate {
	return protocol.Vacate{
		Claim: holder, Cordon: *cmp.Or(s.Cordon, &events.NodeCordoned{}),
		Taints: slices.DeleteFunc(s.Taints(), func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectNoExecute }),
	}
}
