package protocol

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/placement"
)

// CreatePod brings an admitted pod that has its name and UID.
type CreatePod struct {
	Pod *corev1.Pod
	// Inputs answer a ChooseInputs, if the pod's uploads and artifacts are all there already.
	Inputs []events.Input
}

// UpdatePod brings an admitted pod. Its UID, if set, must match.
type UpdatePod struct {
	Pod *corev1.Pod
	// Node is the one that the sender saw the pod on, and Can how that can isolate it.
	Node string
	Can  placement.Abilities
}

// DebugPod adds an ephemeral container to a pod that runs, or whose cell is kept. UID, if set, must match.
type DebugPod struct {
	Key events.Key
	UID string
	// OnHost is the kind of node that the container was admitted for.
	OnHost bool
	// Policy is the NetworkPolicy annotation under which it was admitted.
	Policy    string
	Container corev1.EphemeralContainer
}

// DeletePod asks for a pod's deletion. UID, if set, must match.
type DeletePod struct {
	Key                events.Key
	UID                string
	GracePeriodSeconds *int64
}

// OpenSession records a user's session. UID, if set, must match.
type OpenSession struct {
	Key     events.Key
	UID     string
	Session events.SessionOpened
}

// AwaitSessionEnd asks an agent how a session has ended. If it lasts, the answer is held back for a while, and is then zero.
type AwaitSessionEnd struct {
	Claim events.Claim `json:"claim"`
	ID    string       `json:"id"`
}

// Report is what an agent says about the status of a pod.
type Report struct {
	Claim    events.Claim     `json:"claim"`
	Revision uint64           `json:"revision"`
	Status   corev1.PodStatus `json:"status"`
	Notes    workload.Notes   `json:"notes,omitzero"`
	// Notice is set from the moment that the agent stops the pod because the
	// cloud is taking the machine back.
	Notice string `json:"notice,omitempty"`
}

// NodeReadiness tells a holder whether its node is Ready.
type NodeReadiness struct {
	Claim           events.Claim
	Revision        uint64
	Ready           bool
	Reason, Message string
}

// Vacate asks a workload to leave its node, if the drain or the taints require that. The pod withholds its answer
// while it tolerates a taint for a limited time.
type Vacate struct {
	Claim  events.Claim
	Cordon events.NodeCordoned
	// Taints all have the effect NoExecute.
	Taints []corev1.Taint
}

// Evict tells a holder that its node is ending, or that its slot is written off.
type Evict struct {
	Claim   events.Claim
	Message string
	// Reclaimed says that the cloud took the machine back.
	Reclaimed bool
}

// Missing tells a pod that a healthy agent does not have it.
type Missing struct {
	Claim events.Claim
	// Lost says what became of the pod's microVM, if that is why.
	Lost string
	// Stopped says that the cell has been stopped under the pod.
	Stopped bool
}

func (m CreatePod) To() reactor.Address       { return events.PodKey(m.Pod.Namespace, m.Pod.Name) }
func (m UpdatePod) To() reactor.Address       { return events.PodKey(m.Pod.Namespace, m.Pod.Name) }
func (m DebugPod) To() reactor.Address        { return m.Key }
func (m DeletePod) To() reactor.Address       { return m.Key }
func (m OpenSession) To() reactor.Address     { return m.Key }
func (m AwaitSessionEnd) To() reactor.Address { return Agent(m.Claim.Node) }
func (m Report) To() reactor.Address          { return PodOf(m.Claim) }
func (m NodeReadiness) To() reactor.Address   { return PodOf(m.Claim) }
func (m Vacate) To() reactor.Address          { return PodOf(m.Claim) }
func (m Evict) To() reactor.Address           { return PodOf(m.Claim) }
func (m Missing) To() reactor.Address         { return PodOf(m.Claim) }
