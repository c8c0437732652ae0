package events

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Machine is what a provider launched.
type Machine struct {
	// ID is the provider's name for the machine, and the name of its node.
	ID string `json:"id"`
	// Launch is the ID of the launch that the machine came from.
	Launch   string `json:"launch"`
	Provider string `json:"provider"`
	// Account is the cloud account and the region that it is in.
	Account string `json:"account,omitempty"`
	Shape
	// HourlyPrice is in US dollars, as of the launch, and 0 if there is none or it is not known.
	HourlyPrice float64 `json:"hourlyPrice,omitempty"`
	// Interface is the cloud's name for what routes to the machine point at.
	Interface string `json:"interface,omitempty"`
}

// NodeRegistered opens a node's life.
type NodeRegistered struct {
	Machine Machine `json:"machine"`
	// BootDeadline is when the cell is ended if it has never been Ready.
	BootDeadline time.Time `json:"bootDeadline,omitzero"`
	// Heartbeat is how often the agent was told to speak, which it keeps to
	// whatever a later controller's configuration says.
	Heartbeat metav1.Duration `json:"heartbeat,omitzero"`
}

// NodeJoined binds the public key that the node's agent made.
type NodeJoined struct {
	Key string `json:"key"`
}

// NodeInfo is what an agent says of its machine.
type NodeInfo struct {
	Address      string              `json:"address,omitempty"`
	Architecture string              `json:"architecture,omitempty"`
	AgentVersion string              `json:"agentVersion,omitempty"`
	Capacity     corev1.ResourceList `json:"capacity,omitempty"`
	// AgentPID is set for a local cell, as the controller's machine sees it.
	AgentPID int `json:"agentPID,omitempty"`
}

// ReadinessChanged sets the node's Ready condition: True, False if the agent
// says that it is unwell, or Unknown if it is silent.
type ReadinessChanged struct {
	Ready   corev1.ConditionStatus `json:"ready"`
	Reason  string                 `json:"reason,omitempty"`
	Message string                 `json:"message,omitempty"`
	// Info comes with the agent's first heartbeat.
	Info *NodeInfo `json:"info,omitempty"`
}

// SlotClaimed grants a claim.
type SlotClaimed struct {
	Claim Claim `json:"claim"`
	// PatienceSeconds is how long a silence the holder sits out before its cell
	// counts as lost. Nil means the controller's setting, and 0 for ever.
	PatienceSeconds *int64 `json:"patienceSeconds,omitempty"`
	// Routes may be pointed at the machine from now on, and go when it does.
	Routes []netip.Prefix `json:"routes,omitempty"`
}

// SlotReleased says that the holder is done. The slot stays taken until cleared.
type SlotReleased struct {
	Slot  string `json:"slot"`
	Epoch uint64 `json:"epoch"`
}

// SlotCleared says that nothing of Epoch can run any more, and raises the
// slot's epoch past it.
type SlotCleared struct {
	Slot  string `json:"slot"`
	Epoch uint64 `json:"epoch"`
}

// NodeEnding is the decision to terminate the machine.
type NodeEnding struct {
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// NodeTerminated says that the provider confirmed the machine gone.
type NodeTerminated struct{}

var nodeEvents = []Event{
	NodeRegistered{}, NodeJoined{}, ReadinessChanged{}, SlotClaimed{}, SlotReleased{},
	SlotCleared{}, NodeEnding{}, NodeTerminated{},
}

func (NodeRegistered) event()   {}
func (NodeJoined) event()       {}
func (ReadinessChanged) event() {}
func (SlotClaimed) event()      {}
func (SlotReleased) event()     {}
func (SlotCleared) event()      {}
func (NodeEnding) event()       {}
func (NodeTerminated) event()   {}
