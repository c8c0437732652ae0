package events

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Claim ties one attempt of one pod to one epoch of one slot. Messages about
// a claim match on all of it.
type Claim struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	UID       string `json:"uid"`
	Attempt   int    `json:"attempt"`
	Node      string `json:"node"`
	Slot      string `json:"slot"`
	Epoch     uint64 `json:"epoch"`
}

// PodCreated opens a pod's life. The manifest has its defaults and its UID.
type PodCreated struct {
	Pod *corev1.Pod `json:"pod"`
	// Daemon is set for the pod of a DaemonSet, which makes one attempt, on one node.
	Daemon *Daemon `json:"daemon,omitempty"`
	// Job is set for the pod of a Job.
	Job *JobTry `json:"job,omitempty"`
}

// A Daemon says which DaemonSet made a pod.
type Daemon struct {
	Set    string `json:"set"`
	SetUID string `json:"setUID"`
	// Applied is the sequence of the commit that held the pod's template.
	Applied  uint64 `json:"applied"`
	Revision string `json:"revision"`
	// Streak counts the set's earlier pods on this node that, in a row, ended soon after they began.
	Streak int `json:"streak,omitempty"`
}

// PodUpdated replaces the manifest.
type PodUpdated struct {
	Pod *corev1.Pod `json:"pod"`
	// Relabelled is set if only labels have changed. It has their new values, and null for a label that is removed.
	Relabelled map[string]*string `json:"relabelled,omitempty"`
}

// PodWaiting says why the pod has no cell yet.
type PodWaiting struct {
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// NodeChosen opens an attempt: the pod will ask the node for this claim.
type NodeChosen struct {
	Claim Claim `json:"claim"`
	// Host says that the node is no cell.
	Host bool `json:"host,omitempty"`
	// HourlyPrice is in US dollars, and 0 if there is none. It is the cell's own, or else what the setting prices gives for the pod.
	HourlyPrice float64 `json:"hourlyPrice,omitempty"`
	// BootMillis is how much of a priced cell's boot the pod has waited through.
	BootMillis int64 `json:"bootMillis,omitempty"`
	// Burstable says that the cell will be held to its baseline CPU before the pod starts.
	Burstable bool `json:"burstable,omitempty"`
	// Quotas must each grant a share of this Usage before the pod asks the node.
	Quotas []QuotaRef `json:"quotas,omitempty"`
	Usage  Usage      `json:"usage,omitzero"`
}

// Bound says that the node granted the claim, and lays out the dispatch.
type Bound struct {
	Node  string   `json:"node"`
	Steps []string `json:"steps"`
	// StartDeadline is when the pod gives up if no container has started.
	StartDeadline time.Time `json:"startDeadline"`
}

// StartAuthorized precedes the message that can start containers. From here on
// the pod may have run.
type StartAuthorized struct{}

// StepCompleted records the progress of a dispatch.
type StepCompleted struct {
	Step string `json:"step"`
}

// DispatchFailed records one failure to get the pod started.
type DispatchFailed struct {
	Step    string `json:"step,omitempty"`
	Message string `json:"message"`
	// Failures counts the failures in a row, this one included.
	Failures int `json:"failures"`
	// RetryAt is set if the step will be tried again on the same cell.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// StatusReported is the agent's report on the pod's containers. A container's termination message is
// replaced by the subject at which it is stored.
type StatusReported struct {
	// Revision orders the reports of one attempt.
	Revision uint64           `json:"revision"`
	Status   corev1.PodStatus `json:"status"`
}

// ContactLost says that the pod's node is not Ready.
type ContactLost struct {
	// NodeRevision orders the node's changes of readiness.
	NodeRevision uint64 `json:"nodeRevision"`
	Reason       string `json:"reason"`
	Message      string `json:"message,omitempty"`
}

// ContactRestored says that the pod's node is Ready again.
type ContactRestored struct {
	NodeRevision uint64 `json:"nodeRevision"`
}

// DeletionRequested starts, or hastens, the pod's deletion.
type DeletionRequested struct {
	GracePeriodSeconds int64 `json:"gracePeriodSeconds"`
}

// LeaseLapsed says that the pod's client has stopped renewing its lease. DeletionRequested follows, unless one is under way.
type LeaseLapsed struct{}

// EvictionRequested has the pod stopped gracefully, because its node wants it gone.
type EvictionRequested struct {
	Message            string `json:"message"`
	GracePeriodSeconds int64  `json:"gracePeriodSeconds"`
}

// PodFinished gives the pod its final phase, Succeeded or Failed.
type PodFinished struct {
	Phase   corev1.PodPhase `json:"phase"`
	Reason  string          `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
}

// AttemptEnded says that the pod is done with its claim and will release it.
type AttemptEnded struct {
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
	// RetryAt is set if the next attempt has to wait.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// Unbound says that the node acknowledged the release.
type Unbound struct {
	Node string `json:"node"`
}

// PodDeleted closes the pod's life and frees its name.
type PodDeleted struct{}

// PodExpired frees the name of a pod that finished some time ago, and that nobody has deleted.
type PodExpired struct{}

var podEvents = []Event{
	PodCreated{}, PodUpdated{}, PodWaiting{}, NodeChosen{}, Bound{}, StartAuthorized{},
	StepCompleted{}, DispatchFailed{}, StatusReported{}, ContactLost{}, ContactRestored{}, ImagePulled{}, CheckFailed{},
	TrafficBlocked{},
	SessionOpened{}, DeletionRequested{}, EvictionRequested{}, PodFinished{}, AttemptEnded{}, Unbound{}, PodDeleted{}, PodExpired{},
	LeaseLapsed{}, ShareGranted{}, SessionClosed{},
}

func (PodCreated) event()        {}
func (PodUpdated) event()        {}
func (PodWaiting) event()        {}
func (NodeChosen) event()        {}
func (Bound) event()             {}
func (StartAuthorized) event()   {}
func (StepCompleted) event()     {}
func (DispatchFailed) event()    {}
func (StatusReported) event()    {}
func (ContactLost) event()       {}
func (ContactRestored) event()   {}
func (DeletionRequested) event() {}
func (PodFinished) event()       {}
func (AttemptEnded) event()      {}
func (LeaseLapsed) event()       {}
func (PodExpired) event()        {}
func (Unbound) event()           {}
func (PodDeleted) event()        {}
func (EvictionRequested) event() {}
