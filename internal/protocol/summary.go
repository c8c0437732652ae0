package protocol

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/reactor"
)

// A Summary is what the in-memory actors know of an entity. They get one after
// each of its commits, in order, and the latest of each when they start. It is
// told, never asked, so its address is that of the entity it describes.
type Summary interface {
	reactor.Message
	// Live reports whether the entity can still matter to anybody else.
	Live() bool
}

// PodSummary is the Summary of a pod.
type PodSummary struct {
	Key events.Key
	Pod *corev1.Pod
	// Order is the sequence of the pod's creation: first come, first served.
	Order uint64
	// Wants is the attempt for which the pod needs a slot, or 0.
	Wants int
	// BackingOff says that the pod needs that slot only once it asks.
	BackingOff bool
	Waiting    events.PodWaiting
	// Claim is zero while the pod has none.
	Claim events.Claim
	// Refused says that the node turned the claim down.
	Refused bool
	// Dispatched says that the agent took the pod, and should still have it.
	Dispatched bool
}

// NodeSummary is the Summary of a node.
type NodeSummary struct {
	Machine events.Machine
	// Ready is empty while the cell boots.
	Ready  corev1.ConditionStatus
	Reason string
	// Epoch is that of the workload slot, and Held says that it is taken.
	Epoch           uint64
	Held            bool
	PatienceSeconds *int64
	// Heartbeat is how often its agent speaks.
	Heartbeat time.Duration
	// Ending is set from the decision to terminate the machine on.
	Ending      *events.NodeEnding
	Terminated  bool
	Quarantined bool
}

// LaunchSummary is the Summary of a launch.
type LaunchSummary struct {
	ID    string
	Shape events.Shape
	// Count is the number of machines asked for, and later the number that came.
	Count int
	Open  bool
	// Trouble says why the launch is late, or why it failed.
	Trouble string
	// Unanswered says that nothing has come of the first try yet.
	Unanswered bool `json:",omitempty"`
	// Class is that of the error which closed it.
	Class fault.Class `json:",omitempty"`
	// Tries counts the failed tries, and RetryAt is when it goes on while it is open.
	Tries   int       `json:",omitempty"`
	RetryAt time.Time `json:",omitzero"`
}

func (s PodSummary) To() reactor.Address    { return s.Key }
func (s NodeSummary) To() reactor.Address   { return events.NodeKey(s.Machine.ID) }
func (s LaunchSummary) To() reactor.Address { return events.LaunchKey(s.ID) }

func (s PodSummary) Live() bool    { return s.Wants > 0 || s.Claim != events.Claim{} }
func (s NodeSummary) Live() bool   { return !s.Terminated }
func (s LaunchSummary) Live() bool { return s.Open }
