package node

import (
	"testing"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

func TestResync(t *testing.T) {
	reports := func(slot protocol.ReportedSlot) rulestest.Answer {
		return rulestest.Answer{Effect: "slot-report", Result: protocol.SlotReport{workloadSlot: slot}}
	}
	resync, unknown := events.NodeRestored{}, atEpoch(rival, 4)
	working, scrubbedSince := reports(protocol.ReportedSlot{MinEpoch: 4, Claim: unknown, Has: true}),
		reports(protocol.ReportedSlot{MinEpoch: 4})
	raised := events.NodeAccounted{Epochs: map[string]uint64{workloadSlot: 5}}
	found := events.NodeAccounted{Epochs: raised.Epochs, Strays: []events.Claim{unknown}}
	run(t, rulestest.Cases{
		"a restored node asks its agent": {
			Given: idleCell, When: protocol.Resync{}, Then: rulestest.History{resync}, Owes: rulestest.Owed{protocol.AskSlotReport{Node: "n"}},
		},
		"a host that has not joined has no agent to ask": {Given: expectedHost, When: protocol.Resync{}},
		"a restored node's epochs rise above its agent's": {
			Given: idleHost.And(resync), When: scrubbedSince, Then: rulestest.History{raised}, Owes: rulestest.Owed{},
		},
		"a held slot's epoch rises once it is cleared": {
			Given: busyHost.And(resync, raised, released, cleared), When: protocol.ClaimSlot{Claim: unknown},
			Refused: commands.Conflict, Because: "another epoch",
		},
		"a report from before a slot was cleared is ignored": {Given: idleHost.And(resync, cleared), When: reported{round: 1}},
		"a cell that has had an unknown workload is ended": {
			Given: idleCell.And(resync), When: scrubbedSince, Then: rulestest.History{raised, events.NodeEnding{Reason: protocol.EndUsed}},
		},
		"a cell whose pod a restored log does not know is set aside": {
			Given: idleCell.And(resync), When: working, Then: rulestest.History{found, events.NodeSetAside{}}, Owes: rulestest.Owed{},
		},
		"a host with an unknown workload is cordoned": {
			Given: idleHost.And(resync), When: working, Then: rulestest.History{found, events.NodeCordoned{}}, Owes: rulestest.Owed{},
		},
		"an earlier forced drain spares an unknown workload": {
			Given: idleHost.And(events.NodeCordoned{Drain: true, Force: true}, resync), When: working,
			Then: rulestest.History{found, events.NodeCordoned{Drain: true}}, Owes: rulestest.Owed{},
		},
		"an uncordon gives an unknown workload up": {
			Given: idleHost.And(resync, found, events.NodeCordoned{}), When: protocol.Uncordon{},
			Then: rulestest.History{events.NodeUncordoned{}}, Owes: rulestest.Owed{protocol.Scrub{Claim: unknown}},
		},
	})
}
