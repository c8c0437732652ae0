package node

import (
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

// A variant holds the rules in which a cell and a host differ.
type variant interface {
	// firstStage is the node's stage until its agent has been heard.
	firstStage() commands.Stage
	// hasAgent reports whether an agent may speak for the node.
	hasAgent() bool
	// takesInfo reports whether the NodeInfo in a verdict is to be recorded.
	takesInfo(protocol.SetReadiness) bool
	// lacksRoom says why the node cannot take a workload, in words that follow its name. It is empty if the node can.
	lacksRoom(events.SlotClaimed) string
	// used reports whether the node has had its last workload.
	used() bool
	mayWriteOff() bool
	mayEnd(reason string) bool
	// remove gives the events for a user's deletion of the node.
	remove(message string) events.List
	// goneForGood reports whether the node has ended and can never join again.
	goneForGood() bool
	// afterResync gives the events that follow from the agent's slot report.
	afterResync(report protocol.SlotReport, unknownWorkload bool) events.List
	owedToMachine() []entity.Effect
	// describe completes the node's state message.
	describe(*commands.NodeState)
}

// variant takes a node that has never been registered for a cell.
func (s State) variant() variant {
	if s.Machine.IsHost() {
		return host{s}
	}
	return cell{s}
}
