package node

import (
	"cmp"
	"slices"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/placement"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/shell"
)

// The node's side of the claim.

func (s State) claim(c protocol.ClaimSlot) (shell.Decision, error) {
	if s.slot(c.Claim.Slot).heldBy(c.Claim) {
		return shell.Decision{}, nil
	}
	granted := events.SlotClaimed{Claim: c.Claim, PatienceSeconds: c.PatienceSeconds, Routes: c.Routes, Requests: c.Requests, Ports: c.Ports}
	if why := s.objection(granted); why != "" {
		return shell.Decision{}, commands.Refuse(commands.Conflict, "node %s %s", c.Claim.Node, why)
	}
	return shell.Record(granted), nil
}

func (s State) objection(c events.SlotClaimed) string {
	slot, forDaemon := s.slot(c.Claim.Slot), protocol.IsDaemonSlot(c.Claim.Slot)
	switch {
	case s.Ending != nil || s.used():
		return "is ending"
	case !s.ready():
		return "is not ready"
	case s.inDoubt():
		return "may have work from before a restore"
	case slot.Holder != nil:
		return "is taken"
	case c.Claim.Epoch != slot.Epoch:
		return "is at another epoch"
	case forDaemon: // It belongs there, whatever else is.
		return ""
	case s.Cordon != nil:
		return "is cordoned"
	case !s.Machine.IsHost():
		return s.lacksSlot(slot.Name, 1)
	}
	var used placement.Footprint
	for _, other := range s.slots {
		if other.WrittenOff != nil {
			return "has yet to be scrubbed"
		}
		if !protocol.IsDaemonSlot(other.Name) {
			used = used.Plus(other.Footprint)
		}
	}
	return cmp.Or(s.lacksSlot(slot.Name, s.Info.Slots), placement.Measure(c.Requests, c.Ports).Lacks(placement.Measure(s.Info.Capacity, nil), used))
}

// lacksSlot counts too, since a host may have come back with fewer slots.
func (s State) lacksSlot(name string, slots int) string {
	if !slices.Contains(protocol.WorkloadSlots(slots), name) || len(s.Workloads()) >= max(slots, 1) {
		return "has no such slot"
	}
	return ""
}

// release acknowledges only when the claim can neither run nor win any more, or
// has been written off.
func (s State) release(claim events.Claim) shell.Decision {
	slot := s.slot(claim.Slot)
	cleared := events.SlotCleared{Slot: claim.Slot, Epoch: claim.Epoch}
	released := events.SlotReleased{Slot: claim.Slot, Epoch: claim.Epoch}
	switch {
	case !s.Exists() || claim.Epoch > slot.Epoch:
		return shell.Decision{Withhold: true} // This controller is behind.
	case claim.Epoch < slot.Epoch:
		return shell.Decision{}
	case slot.Holder == nil:
		return shell.Record(cleared) // The claim may still be on its way.
	case !slot.heldBy(claim):
		return shell.Decision{}
	case s.Terminated:
		return shell.Record(released, cleared)
	case !slot.Released:
		return shell.Decision{Events: events.List{released}, Withhold: slot.WrittenOff == nil}
	}
	return shell.Decision{Withhold: slot.WrittenOff == nil}
}

func (s State) writeOff(c protocol.WriteOff) (shell.Decision, error) {
	switch slot := s.slot(c.Claim.Slot); {
	case !slot.heldBy(c.Claim) || slot.WrittenOff != nil:
		return shell.Decision{}, nil
	case !s.Machine.IsHost() || !s.silent():
		return shell.Decision{}, commands.Refuse(commands.Conflict, "node %s is not a silent host", c.Claim.Node)
	}
	return shell.Record(events.SlotWrittenOff{Slot: c.Claim.Slot, Epoch: c.Claim.Epoch, Message: c.Message}), nil
}

func (s State) scrubbed(claim events.Claim) shell.Decision {
	switch {
	case slices.Contains(s.Strays, claim):
		return shell.Record(events.StrayScrubbed{Claim: claim})
	case s.slot(claim.Slot).heldBy(claim):
		return shell.Record(events.SlotCleared{Slot: claim.Slot, Epoch: claim.Epoch})
	}
	return shell.Decision{}
}

// clearingAll follows the node's end with the clearing of every slot that has been released.
func (s State) clearingAll(end events.Event) events.List {
	facts := events.List{end}
	for _, slot := range s.slots {
		if slot.Released {
			facts = append(facts, events.SlotCleared{Slot: slot.Name, Epoch: slot.Epoch})
		}
	}
	return facts
}
