package node

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

func TestACellJoins(t *testing.T) {
	join := protocol.Join{Machine: cellMachine, Key: "key"}
	run(t, rulestest.Cases{
		"a new cell has until its boot deadline": {
			When: protocol.Register{Machine: cellMachine}, Then: rulestest.History{registered},
			Owes: rulestest.Owed{
				rulestest.Timer{
					At: time.Minute, GracePeriod: protocol.ReconnectGracePeriod, Command: protocol.EndNode{Node: "n", Reason: protocol.EndBootTimeout},
				},
			},
		},
		"a late launch never revives a cell":          {Given: terminatedCell, When: protocol.Register{Machine: cellMachine}},
		"a join registers the cell and binds its key": {When: join, Then: rulestest.History{registered, events.NodeJoined{Key: "key"}}},
		"a repeated join changes nothing":             {Given: idleCell, When: join},
		"a cell has one key": {
			Given: idleCell, When: protocol.Join{Machine: cellMachine, Key: "other"}, Refused: commands.Forbidden,
		},
		"a cell that has been ended cannot join": {Given: idleCell.And(gone), When: join, Refused: commands.Forbidden},
		"the first verdict records what the agent says of its machine": {
			Given: bootingCell, When: protocol.SetReadiness{Ready: corev1.ConditionTrue, Info: hostInfo},
			Then: rulestest.History{events.ReadinessChanged{Ready: corev1.ConditionTrue, Info: &hostInfo}}, Owes: rulestest.Owed{},
		},
		"the same verdict is not recorded again": {Given: idleCell, When: protocol.SetReadiness{Ready: corev1.ConditionTrue, Info: hostInfo}},
	})
}

func TestACellEnds(t *testing.T) {
	surplus, used := protocol.EndNode{Reason: protocol.EndSurplus}, protocol.EndNode{Node: "n", Reason: protocol.EndUsed}
	routes := []netip.Prefix{netip.MustParsePrefix("10.1.0.0/24")}
	terminate := rulestest.Owed{protocol.TerminateMachine{Machine: cellMachine}}
	run(t, rulestest.Cases{
		"an idle cell may be retired": {
			Given: idleCell, When: surplus, Then: rulestest.History{events.NodeEnding{Reason: protocol.EndSurplus}}, Owes: terminate,
		},
		"a cell with a workload is no surplus": {Given: busyCell, When: surplus, Refused: commands.Conflict},
		"a daemon pod keeps no cell alive": {
			Given: idleCell.And(events.SlotClaimed{Claim: daemon}), When: surplus,
			Then: rulestest.History{events.NodeEnding{Reason: protocol.EndSurplus}},
		},
		"a cell that is heard again is not ended as silent": {
			Given: busyCell, When: protocol.EndNode{Reason: protocol.EndSilent}, Refused: commands.Conflict,
		},
		"a cell that has booted misses no boot deadline": {
			Given: idleCell, When: protocol.EndNode{Reason: protocol.EndBootTimeout}, Refused: commands.Conflict,
		},
		"a cell that is set aside is not retired": {Given: idleCell.And(events.NodeSetAside{}), When: surplus, Refused: commands.Conflict},
		"a used cell hands over its output first": {
			Given: busyCell.And(released),
			Owes: rulestest.Owed{
				protocol.Scrub{Claim: first}, rulestest.Timer{At: outputDeadline, GracePeriod: protocol.ReconnectGracePeriod, Command: used},
			},
		},
		"a used cell is ended after its scrub": {
			Given: busyCell.And(released), When: rulestest.Answer{Effect: "last-scrub"},
			Then: rulestest.History{events.NodeEnding{Reason: protocol.EndUsed}}, Owes: terminate,
		},
		"a used cell that is silent is ended at once": {
			Given: busyCell.And(released, fellSilent), Owes: rulestest.Owed{rulestest.Timer{Command: used}},
		},
		"a user's deletion ends a cell": {
			Given: busyCell, When: protocol.DeleteNode{}, Then: rulestest.History{events.NodeEnding{Reason: protocol.EndDeleted}},
		},
		"termination repeats until it is confirmed": {
			Given: idleCell.And(gone), When: rulestest.Answer{Effect: "terminate", Err: errors.New("throttled")}, Owes: terminate,
		},
		"routes go with their machine": {
			Given: idleCell.And(events.SlotClaimed{Claim: first, Routes: routes}, released, gone),
			Owes:  rulestest.Owed{protocol.TerminateMachine{Machine: cellMachine, Routes: routes}},
		},
		"a restored cell's routes go with it": {
			Given: idleCell.And(events.NodeRestored{}, gone), Owes: rulestest.Owed{protocol.TerminateMachine{Machine: cellMachine, AnyRoute: true}},
		},
	})
}

func TestOrphans(t *testing.T) {
	condemn, orphaned := protocol.Condemn{Machine: cellMachine}, events.NodeEnding{Reason: protocol.EndOrphaned}
	run(t, rulestest.Cases{
		"an idle orphan is ended": {When: condemn, Then: rulestest.History{events.NodeRegistered{Machine: cellMachine}, orphaned}},
		"an orphan that runs a pod is not ended": {
			When: protocol.Condemn{Machine: cellMachine, Pod: "default/a"},
			Then: rulestest.History{registered, events.NodeSetAside{}}, Owes: rulestest.Owed{},
		},
		"a live node's machine is no orphan": {Given: idleCell, When: condemn, Refused: commands.Conflict},
		"a removed host is no orphan":        {Given: idleHost.And(events.HostRemoved{}), When: condemn, Refused: commands.Conflict},
		"a machine that comes back is terminated again": {
			Given: terminatedCell, When: condemn, Then: rulestest.History{orphaned},
			Owes: rulestest.Owed{protocol.TerminateMachine{Machine: cellMachine}},
		},
	})
}
