package protocol

import (
	"math"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// ApplyJob brings an admitted Job that has a name. UID is used if that creates it.
type ApplyJob struct {
	Job *batchv1.Job
	UID string
	// MustBeNew refuses a name that is taken.
	MustBeNew bool
}

// DeleteJob asks for the deletion of a Job and its pods. UID, if set, must match.
type DeleteJob struct {
	Key events.Key
	UID string
}

// RetryJob opens a failed Job again. UID, if set, must match.
type RetryJob struct {
	Key events.Key
	UID string
}

// HaltJob ends a Job for a reason of the controller's. Without StopPods, the pods that it has may finish first.
type HaltJob struct {
	Key events.Key
	UID string
	events.JobHalted
	StopPods bool
}

// The reasons for which the controller ends a Job.
const (
	ReasonControllerDown = "ControllerDown"
	ReasonRestored       = "Restored"
)

// A Wish is what an owner wants for a pod or a Job that it has planned. The answer has the planned UID if that object
// exists, and will report its end. With any other UID, the object is gone or will never be.
type Wish int

// The wishes.
const (
	// Create makes the object, unless it has been made before or its name is taken.
	Create Wish = iota
	// LeaveAsIs neither makes the object nor stops it.
	LeaveAsIs
	// Remove deletes a pod unless it has finished, and a Job in any case.
	Remove
	// Prune deletes a Job only if it has finished.
	Prune
)

// TendPod brings a Job's wish for one of its pods.
type TendPod struct {
	Wish Wish
	// Job is the manifest. The pod is made from it only if it is to be created.
	Job    *batchv1.Job
	Origin events.JobTry
	Member podspec.JobMember
	Inputs []events.Input
}

// PodNews tells a Job about one of its pods. The answer comes once the Job has recorded it.
type PodNews struct {
	Job    events.Key
	Origin events.JobTry
	// Restarts adds up those of the pod's containers.
	Restarts int32
	// CutShort says that the pod's deletion was requested before it had finished.
	CutShort bool
	// End is nil until the pod has finished, and nothing of it can run any more.
	End *PodEnd
}

// A PodEnd is how a Job's pod has ended.
type PodEnd struct {
	Status    corev1.PodStatus
	Dollars   float64
	Artifacts []events.ArtifactSaved
}

// Sequencer tells Jobs when the Jobs that they come after have finished.
var Sequencer = reactor.Address{Kind: "sequencer"}

// AwaitJobs asks how the Jobs stand that a Job comes after. The answer is held back while it would only say again that the Job is Waiting.
type AwaitJobs struct {
	Job     events.Key
	After   []string
	Waiting string
}

// A JobsAnswer is zero if all of those Jobs are Complete.
type JobsAnswer struct{ Waiting, Failed string }

// AwaitFollowers is answered once no Job that has yet to start needs this one.
type AwaitFollowers struct{ Job events.Key }

// JobSummary is the Summary of a Job.
type JobSummary struct {
	Key events.Key
	UID string
	// Unfinished says that the Job has pods, or may yet make some. Judged says that it will make no more.
	Unfinished, Judged bool
	// Needs names the Jobs whose end or whose artifacts it has yet to take in.
	Needs []string
	// Stopping says that it is stopping all of its pods.
	Stopping bool
}

// Live implements Summary.
func (s JobSummary) Live() bool { return s.Unfinished }

// Deletion covers the pods of a Job that is stopping them. The cell that one of them frees thus starts no other.
func (s JobSummary) Deletion() DeletionSummary {
	deletion := DeletionSummary{Key: s.Key, Seq: math.MaxUint64, Open: s.Stopping}
	if s.Stopping {
		deletion.Members, _ = MembersOf(PodsOfJob(s.Key.Namespace, s.UID)) // A UID is a valid label.
	}
	return deletion
}

// Follows reports whether the Job needs another.
func (s JobSummary) Follows(other events.Key) bool {
	return s.Key.Namespace == other.Namespace && slices.Contains(s.Needs, other.Name)
}

// PodsOfJob selects the pods of the Job with a UID.
func PodsOfJob(namespace, uid string) events.PodSet {
	return events.PodSet{Namespace: namespace, LabelSelector: batchv1.ControllerUidLabel + "=" + uid}
}

func (m ApplyJob) To() reactor.Address     { return events.JobKey(m.Job.Namespace, m.Job.Name) }
func (m DeleteJob) To() reactor.Address    { return m.Key }
func (m RetryJob) To() reactor.Address     { return m.Key }
func (m HaltJob) To() reactor.Address      { return m.Key }
func (m TendPod) To() reactor.Address      { return events.PodKey(m.Job.Namespace, m.Member.Name) }
func (m PodNews) To() reactor.Address      { return m.Job }
func (AwaitJobs) To() reactor.Address      { return Sequencer }
func (AwaitFollowers) To() reactor.Address { return Sequencer }
func (s JobSummary) To() reactor.Address   { return s.Key }

// AnsweredWith implements reactor.Question.
func (AwaitJobs) AnsweredWith(JobsAnswer) {}
