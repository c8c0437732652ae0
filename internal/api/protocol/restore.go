package protocol

import (
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Survey is answered with the []commands.Difference between a restored log and the world.
type Survey struct{}

// Resume settles those differences, ends the pause, and is answered with them.
type Resume struct{}

// Receive is a Join, or with no Key a Register, for a machine that a restored log may not know.
type Receive struct{ Join }

// Unenlisted says that a host has tried to log in with a key that the log does not know.
type Unenlisted struct{ Node string }

// AskSlotReport is answered with a SlotReport. The agent also repeats its last status reports, since the log may
// have lost them.
type AskSlotReport struct {
	Node string `json:"node"`
}

// A SlotReport is an agent's ledger, by slot name.
type SlotReport map[string]ReportedSlot

// A ReportedSlot is what the agent has recorded about one slot.
type ReportedSlot struct {
	// MinEpoch is the lowest epoch at which the agent still starts a pod.
	MinEpoch uint64 `json:"floor"`
	// Claim is zero if the slot has been scrubbed since its last.
	Claim events.Claim `json:"claim,omitzero"`
	// Has says that the claim's pod was started, and is still there.
	Has bool `json:"has,omitempty"`
}

// Has reports whether the agent has started a claim's pod, and still has it.
func (r SlotReport) Has(claim events.Claim) bool {
	return r[claim.Slot].Has && r[claim.Slot].Claim == claim
}

// Resync makes a node ask its agent for a SlotReport before it grants another slot.
type Resync struct{ Node string }

// SetAside registers an unknown machine as a node that gets no pod, and that only a user can end.
type SetAside struct{ Machine events.Machine }

// Abandon closes a launch without another try.
type Abandon struct{ Launch string }

// Reconcile tells a pod whether the agent of its latest claim has confirmed that it has the pod.
type Reconcile struct {
	Key       events.Key
	UID       string
	Claim     events.Claim
	Confirmed bool
}

func (Survey) To() reactor.Address          { return Restorer }
func (Resume) To() reactor.Address          { return Restorer }
func (Receive) To() reactor.Address         { return Restorer }
func (Unenlisted) To() reactor.Address      { return Restorer }
func (m AskSlotReport) To() reactor.Address { return Agent(m.Node) }
func (m Resync) To() reactor.Address        { return events.NodeKey(m.Node) }
func (m SetAside) To() reactor.Address      { return events.NodeKey(m.Machine.ID) }
func (m Abandon) To() reactor.Address       { return events.LaunchKey(m.Launch) }
func (m Reconcile) To() reactor.Address     { return m.Key }
