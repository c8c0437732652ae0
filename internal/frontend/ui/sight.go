package ui

import (
	"cmp"
	"regexp"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/quota"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

// The stages that only Jobs, CronJobs and quotas have.
const (
	stageSuspended commands.Stage = "Suspended"
	stageScheduled commands.Stage = "Scheduled"
	stageOpen      commands.Stage = "Open"
	stageFull      commands.Stage = "Full"
)

// A state is what a lane shows of an object. Few differ, so they are shared.
type state struct {
	Stage commands.Stage `json:"stage"`
	// Phase is a pod's, or the verdict of a finished Job in the same words. A final phase outlasts a deletion.
	Phase    corev1.PodPhase `json:"phase"`
	Reason   string          `json:"reason"`
	Ready    bool            `json:"ready"`
	Restarts int32           `json:"restarts"`
	Expired  bool            `json:"expired,omitempty"`
	// Quota names the quota that a pod waits for.
	Quota    string   `json:"quota,omitempty"`
	Progress progress `json:"progress,omitzero"`
}

// progress counts a Job's pods, as its status does.
type progress struct {
	Completions int32 `json:"completions"`
	Succeeded   int32 `json:"succeeded"`
	Active      int32 `json:"active"`
	Failed      int32 `json:"failed"`
	// FailedIndexes get no further try.
	FailedIndexes int32 `json:"failedIndexes"`
}

func (s state) gone() bool {
	return s.Stage == commands.StageDeleted || s.Stage == commands.StageTerminated
}

// A sight is an object just after a commit.
type sight struct {
	state
	uid string
	// owner is the UID of a pod's Job, or of a Job's CronJob.
	owner  string
	labels map[string]string
	// peer is a pod's node, or a node's pod.
	peer    string
	details func() details
	// folded is the state of the object's own rules.
	folded any
}

// quotaName finds the quota in the message of a waiting pod, which is the only place where the log names it.
var quotaName = regexp.MustCompile(`the quota "([^"]+)"`)

func seePod(fold entity.Fold[pod.State]) (sight, bool) {
	if fold.State.Pod == nil {
		return sight{}, false
	}
	s := pod.StateMessage(fold)
	seen := sight{
		state: state{Stage: s.Stage, Phase: s.Phase, Reason: s.Reason, Ready: s.Ready, Restarts: s.Restarts, Expired: s.Expired},
		uid:   s.UID, labels: fold.State.Pod.Labels, peer: s.Node, folded: &fold.State,
		details: func() details { return podDetails(pod.Object(fold), s) },
	}
	if s.Expired { // Its lane ends as a deleted pod's does.
		seen.Stage = commands.StageDeleted
	}
	if try := fold.State.Job; try != nil {
		seen.owner = try.JobUID
	}
	if s.Reason == protocol.ReasonNamespaceQuota && seen.Stage == commands.StageWaiting {
		if found := quotaName.FindStringSubmatch(s.Message); found != nil {
			seen.Quota = found[1]
		}
	}
	return seen, true
}

func seeNode(fold entity.Fold[node.State]) (sight, bool) {
	var labels map[string]string
	switch ending := fold.State.Ending; {
	case fold.State.Exists():
		labels = fold.State.Labels()
	case ending != nil && ending.Reason == protocol.EndOrphaned:
		// A terminated cell has turned up again, and is billed again. Only its name is still known.
		fold.State.Machine.ID = fold.Key.Name
	default:
		return sight{}, false
	}
	s := node.StateMessage(fold)
	return sight{
		state:  state{Stage: s.Stage, Reason: s.Reason, Ready: s.Ready == corev1.ConditionTrue},
		labels: labels, peer: s.Pod, details: func() details { return nodeDetails(node.Object(fold), s) },
	}, true
}

func seeJob(fold entity.Fold[job.State]) (sight, bool) {
	if fold.State.Job == nil {
		return sight{}, false
	}
	s := job.StateMessage(fold)
	seen := sight{
		uid: s.UID, labels: fold.State.Job.Labels, folded: &fold.State, details: func() details { return jobDetails(fold.State.Job, s) },
	}
	seen.Progress = progress{*cmp.Or(s.Completions, new(int32)), s.Succeeded, s.Active, s.Failed, s.FailedIndexes}
	if scheduled := fold.State.Scheduled; scheduled != nil {
		seen.owner = scheduled.CronJobUID
	}
	switch fold.State.Finished() {
	case batchv1.JobComplete:
		seen.Phase = corev1.PodSucceeded
	case batchv1.JobFailed:
		seen.Phase, seen.Reason = corev1.PodFailed, s.Reason
	}
	switch {
	case s.Deleted:
		seen.Stage = commands.StageDeleted
	case s.Deleting:
		seen.Stage = commands.StageTerminating
	case s.Finished:
		seen.Stage = commands.StageFinished
	case s.Suspended:
		seen.Stage = stageSuspended
	case s.Waiting != "":
		seen.Stage, seen.Reason = commands.StageWaiting, fold.State.Waiting.Reason
	default:
		seen.Stage, seen.Ready = commands.StageRunning, true
	}
	return seen, true
}

func seeCronJob(fold entity.Fold[cronjob.State]) (sight, bool) {
	s := fold.State
	if s.CronJob == nil {
		return sight{}, false
	}
	seen := sight{uid: s.UID(), labels: s.CronJob.Labels, folded: &s, details: func() details { return cronJobDetails(s.CronJob) }}
	switch {
	case s.Deleted:
		seen.Stage = commands.StageDeleted
	case !s.DeletingAt.IsZero():
		seen.Stage = commands.StageTerminating
	case len(s.Active()) > 0:
		seen.Stage, seen.Ready = commands.StageRunning, true
	case isSuspended(s.CronJob):
		seen.Stage = stageSuspended
	default:
		seen.Stage = stageScheduled
	}
	return seen, true
}

func isSuspended(cronJob *batchv1.CronJob) bool {
	return cronJob.Spec.Suspend != nil && *cronJob.Spec.Suspend
}

func seeQuota(fold entity.Fold[quota.State]) (sight, bool) {
	s := fold.State
	if s.Quota == nil {
		return sight{}, false
	}
	seen := sight{uid: string(s.Quota.UID), labels: s.Quota.Labels, folded: &s, details: func() details { return details{} }}
	seen.Stage = stageOpen
	for _, limit := range limitsOf(&s) {
		if limit.Share >= 1 && limit.Hard != "0" { // A quota that only forbids GPUs is not full.
			seen.Stage, seen.Reason = stageFull, cmp.Or(seen.Reason, limit.Name)
		}
	}
	if s.Deleted {
		seen.Stage = commands.StageDeleted
	}
	return seen, true
}
