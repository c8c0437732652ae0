package node

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

var (
	inAMinute    = rulestest.Start.Add(time.Minute)
	stoppingCell = idleCell.And(events.NodeStopping{})
	stoppedCell  = stoppingCell.And(events.NodeStopped{})
	startingCell = stoppedCell.And(events.NodeStarting{Deadline: inAMinute})
	startedCell  = startingCell.And(events.NodeStarted{BootDeadline: inAMinute})

	collection = rulestest.History{
		events.NodeStopped{ByItself: true},
		events.ReadinessChanged{Ready: corev1.ConditionUnknown, Reason: protocol.ReasonCellStopped},
		events.NodeStarting{},
	}
	noCapacity = fault.New(fault.NoCapacity, "there is none")
)

func TestAWarmCellIsStopped(t *testing.T) {
	stop := protocol.StopCell{Node: "n"}
	deadline := rulestest.Timer{At: StopDeadline, GracePeriod: powerTimeout, Command: stopAnswered{"n", 0, errStopOverdue}}
	run(t, rulestest.Cases{
		"the stop is recorded before it is sent": {
			Given: idleCell, When: stop, Then: rulestest.History{events.NodeStopping{}},
			Owes: rulestest.Owed{deadline, protocol.StopMachine{ID: "n"}},
		},
		"a repeat changes nothing":                  {Given: stoppedCell, When: stop},
		"a cell with a workload is not stopped":     {Given: busyCell, When: stop, Refused: commands.Conflict},
		"a cell that has had one is not stopped":    {Given: busyCell.And(released), When: stop, Refused: commands.Conflict},
		"a cell that has not booted is not stopped": {Given: bootingCell, When: stop, Refused: commands.Conflict},
		"a host is not stopped":                     {Given: idleHost, When: stop, Refused: commands.Conflict},
		"a late copy does not stop a started cell": {
			Given: startedCell.And(events.ReadinessChanged{Ready: corev1.ConditionTrue}), When: stop, Refused: commands.Conflict,
		},
		"daemon pods leave first": {
			Given: idleCell.And(events.SlotClaimed{Claim: daemon}, events.NodeStopping{}), Owes: rulestest.Owed{deadline},
		},
		"it grants no slot meanwhile":           {Given: stoppingCell, When: protocol.ClaimSlot{Claim: first}, Refused: commands.Conflict},
		"an unknown outcome is asked for again": {Given: stoppingCell, When: rulestest.Answer{Effect: "stop/", Err: errors.New("no answer")}},
		"a stopped cell owes nothing": {
			Given: stoppingCell, When: rulestest.Answer{Effect: "stop/"}, Then: rulestest.History{events.NodeStopped{}}, Owes: rulestest.Owed{},
		},
		"a cell that cannot be stopped is ended": {
			Given: stoppingCell, When: rulestest.Answer{Effect: "stop/", Err: fault.New(fault.Permanent, "no right")},
			Then: rulestest.History{events.NodeEnding{Reason: protocol.EndStopFailed}},
		},
		"a late heartbeat does not make it ready": {Given: stoppedCell, When: protocol.SetReadiness{Ready: corev1.ConditionTrue}},
		"it is not ended as silent": {
			Given: stoppedCell, When: protocol.EndNode{Reason: protocol.EndSilent}, Refused: commands.Conflict,
		},
		"it may be retired": {
			Given: stoppedCell, When: protocol.EndNode{Reason: protocol.EndSurplus},
			Then: rulestest.History{events.NodeEnding{Reason: protocol.EndSurplus}},
		},
		"a restore starts it, to ask what it has run": {
			Given: stoppedCell, When: protocol.Resync{}, Then: rulestest.History{events.NodeRestored{}, events.NodeStarting{}},
		},
	})
}

func TestAWarmCellIsStarted(t *testing.T) {
	start, failed := protocol.StartCell{Node: "n"}, rulestest.History{events.NodeEnding{Reason: protocol.EndStartFailed}}
	run(t, rulestest.Cases{
		"the start is recorded before it is sent": {
			Given: stoppedCell, When: start, Then: rulestest.History{events.NodeStarting{Deadline: inAMinute}},
		},
		"a repeat changes nothing":     {Given: startingCell, When: start},
		"a stop under way comes first": {Given: stoppingCell, When: start, Refused: commands.Conflict},
		"a started cell has a new boot deadline": {
			Given: startingCell, When: rulestest.Answer{Effect: "start/"}, Then: rulestest.History{events.NodeStarted{BootDeadline: inAMinute}},
			Owes: rulestest.Owed{rulestest.Timer{
				At: time.Minute, GracePeriod: protocol.ReconnectGracePeriod, Command: protocol.EndNode{Node: "n", Reason: protocol.EndBootTimeout},
			}},
		},
		"a refusal ends it":                   {Given: startingCell, When: rulestest.Answer{Effect: "start/", Err: noCapacity}, Then: failed},
		"no answer ends it in time":           {Given: startingCell, When: rulestest.Answer{Effect: "start-deadline"}, Then: failed},
		"it grants no slot until it is heard": {Given: startedCell, When: protocol.ClaimSlot{Claim: first}, Refused: commands.Conflict},
	})
}

func TestACellIsFoundStopped(t *testing.T) {
	found := protocol.FoundStopped{Node: "n"}
	ended := rulestest.History{events.NodeEnding{Reason: protocol.EndGone, LastSigns: &events.LastSigns{Log: output.AgentLogSubject("n")}}}
	collecting := busyCell.And(collection...)
	unheard := busyCell.And(slices.Repeat(collection.And(events.NodeStarted{}), maxUnheardStarts)...)
	run(t, rulestest.Cases{
		"with a workload it is started": {Given: busyCell, When: found, Then: collection},
		"after a restore it is started": {Given: idleCell.And(events.NodeRestored{}), When: found, Then: collection},
		"without one it is ended":       {Given: idleCell, When: found, Then: ended},
		"one that is set aside is left to a user": {
			Given: idleCell.And(events.NodeSetAside{}), When: found, Then: collection[:1], Owes: rulestest.Owed{},
		},
		"old news changes nothing": {Given: collecting.And(events.NodeStarted{}), When: found},
		"a refused start is tried again": {
			Given: collecting, When: rulestest.Answer{Effect: "start/", Err: noCapacity},
			Then: rulestest.History{events.NodeStartDelayed{RetryAt: rulestest.Start.Add(startBackoff.Delay(1, "n"))}},
		},
		"nor does a refusal end a cell that has been set aside meanwhile": {
			Given: startingCell.And(events.NodeSetAside{}), When: rulestest.Answer{Effect: "start/", Err: noCapacity},
			Then: rulestest.History{events.NodeStartDelayed{RetryAt: rulestest.Start.Add(startBackoff.Delay(1, "n"))}},
		},
		"it is not ended as silent meanwhile": {
			Given: collecting, When: protocol.EndNode{Reason: protocol.EndSilent}, Refused: commands.Conflict,
		},
		"a pod that gives up ends it": {
			Given: collecting.And(released), Owes: rulestest.Owed{rulestest.Timer{Command: protocol.EndNode{Node: "n", Reason: protocol.EndUsed}}},
		},
		"one that is never heard is given up": {Given: unheard, When: protocol.FoundStopped{Node: "n", Starts: maxUnheardStarts}, Then: ended},
	})
}

func TestSlowMachines(t *testing.T) {
	metal := cellMachine
	metal.BootSeconds = 1200
	lingers := rulestest.Answer{Effect: "terminate", Err: fault.New(fault.ShuttingDown, "not yet")}
	run(t, rulestest.Cases{
		"a type that is slow to boot gets its time": {
			When: protocol.Register{Machine: metal},
			Then: rulestest.History{events.NodeRegistered{Machine: metal, BootDeadline: rulestest.Start.Add(20 * time.Minute)}},
		},
		"a machine that lingers is unbilled, and its termination goes on": {
			Given: idleCell.And(gone), When: lingers, Then: rulestest.History{events.NodeShuttingDown{}},
			Owes: rulestest.Owed{protocol.TerminateMachine{Machine: cellMachine}},
		},
		"that is recorded once": {
			Given: idleCell.And(gone, events.NodeShuttingDown{}), When: rulestest.Answer{Effect: "confirm", Err: lingers.Err},
		},
	})
}
