// Package node holds the rules of a node: it boots, grants its slot to one
// claim, and is terminated. It alone decides who holds the slot.
package node

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
)

// Rules are the pure functions of a node.
type Rules struct {
	// BootDeadline is how long a new cell has to become Ready.
	BootDeadline time.Duration
	// Heartbeat is how often new cells are told to speak.
	Heartbeat time.Duration
}

// State is the fold of one node's commits.
type State struct {
	// Machine is zero if the node has never been registered.
	Machine      events.Machine
	RegisteredAt time.Time
	// Key is the public key of the agent, once that has joined.
	Key  string
	Info events.NodeInfo
	// Readiness is zero while the cell boots.
	Readiness   events.ReadinessChanged
	ReadinessAt time.Time
	Slot        Slot
	Ending      *events.NodeEnding
	Terminated  bool

	bootDeadline time.Time
	heartbeat    time.Duration
	// revision counts the changes of readiness.
	revision uint64
}

// A Slot runs one pod at a time.
type Slot struct {
	// Epoch only rises.
	Epoch uint64
	// Holder is set from the grant until the slot is cleared.
	Holder *events.Claim

	patienceSeconds *int64
	routes          []netip.Prefix
	// grantRevision is the node's revision at the grant.
	grantRevision uint64
	releasedAt    time.Time
}

func (s Slot) heldBy(claim events.Claim) bool { return s.Holder != nil && *s.Holder == claim }
func (s Slot) released() bool                 { return !s.releasedAt.IsZero() }

// Exists reports whether the node has ever been registered.
func (s State) Exists() bool { return s.Machine.ID != "" }

func (s State) ready() bool   { return s.Readiness.Ready == corev1.ConditionTrue }
func (s State) booting() bool { return s.Readiness.Ready == "" }

// Stage says where in its life the node is.
func (s State) Stage() commands.Stage {
	switch {
	case s.Terminated:
		return commands.StageTerminated
	case s.Ending != nil || s.Slot.released():
		return commands.StageTerminating
	case s.Slot.Holder != nil:
		return commands.StageClaimed
	case s.booting():
		return commands.StageBooting
	}
	return commands.StageIdle
}

// Summary is what the other actors need to know of the node.
func (s State) Summary() protocol.NodeSummary {
	return protocol.NodeSummary{
		Machine: s.Machine, Ready: s.Readiness.Ready, Reason: s.Readiness.Reason,
		Epoch: s.Slot.Epoch, Held: s.Slot.Holder != nil, PatienceSeconds: s.Slot.patienceSeconds,
		Ending: s.Ending, Terminated: s.Terminated, Heartbeat: s.heartbeat,
	}
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch e := event.(type) {
	case events.NodeRegistered:
		s.Machine, s.RegisteredAt, s.bootDeadline, s.heartbeat = e.Machine, in.Time, e.BootDeadline, e.Heartbeat.Duration
	case events.NodeJoined:
		s.Key = e.Key
	case events.ReadinessChanged:
		s.Readiness, s.ReadinessAt, s.revision = e, in.Time, s.revision+1
		if e.Info != nil {
			s.Info = *e.Info
		}
	case events.SlotClaimed:
		s.Slot.Holder, s.Slot.patienceSeconds, s.Slot.grantRevision = &e.Claim, e.PatienceSeconds, s.revision
		s.Slot.routes = e.Routes
	case events.SlotReleased:
		s.Slot.releasedAt = in.Time
	case events.SlotCleared:
		s.Slot = Slot{Epoch: e.Epoch + 1}
	case events.NodeEnding:
		s.Ending, s.Terminated = &e, false // An orphan may be a machine that came back.
	case events.NodeTerminated:
		s.Terminated = true
	}
	return s
}
