// Package pod holds the rules of a pod: it waits for a slot, claims it, is
// dispatched, runs, ends, and gives the slot back.
package pod

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod/dispatch"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/annotation"
	"github.com/cellactor/cellactor/internal/podspec"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/workload"
)

// Rules are the pure functions of a pod.
type Rules struct {
	// Preparation lists the steps that a dispatch takes before dispatch.Start.
	Preparation []string
	// StartDeadline is how long a pod may hold a cell with no container started.
	StartDeadline time.Duration
	// LostAfter is the healthcheck's. A Never pod is no less patient than that.
	LostAfter time.Duration
	DNS       workload.DNS
	// Cloud says that machines are fitted out and tagged for their pods.
	Cloud bool
	// DefaultProfile is for a pod that names no instance profile.
	DefaultProfile string
	// KeepFinished is how long a finished pod keeps its name, and 0 for ever.
	KeepFinished time.Duration
}

// State is the fold of one name's commits. It describes the latest pod of that
// name, and remembers only the UIDs of the earlier ones.
type State struct {
	// Pod is the manifest, and nil if the name has never been used or its history is archived.
	Pod       *corev1.Pod
	CreatedAt time.Time
	// Daemon is set for the pod of a DaemonSet.
	Daemon *events.Daemon
	// Revision rises with each update of the manifest. It goes by the clock, so that it
	// also rises above those that a restore has lost.
	Revision int
	// StartTime is when the pod got its first cell.
	StartTime time.Time
	// Waiting says why the pod has no cell, if there is more to say than that.
	Waiting events.PodWaiting
	// Attempt is the current attempt or, once that is unbound, the latest.
	Attempt Attempt
	// Earlier holds the containers as they were left on earlier cells.
	Earlier  []corev1.ContainerStatus
	Final    *events.PodFinished
	Deletion *Deletion
	Deleted  bool
	// Expired says that the pod has given up its name unasked, some time after it finished.
	Expired bool

	order uint64
	// readySince is kept for a daemon's pod.
	readySince, endedAt time.Time
	usedUIDs            []string
	hasRun              bool
	// failures counts failed dispatches in a row.
	failures int
	// setbacks counts the cells in a row that were given back to wait and retry.
	setbacks int
	// shortStays counts the nodes in a row that were lost, or evicted the pod, soon after it got them.
	shortStays int
	// interruptions counts the attempts that may have run when their cell was reclaimed.
	interruptions int
}

// An Attempt is the life of one claim.
type Attempt struct {
	Claim   events.Claim
	OnHost  bool
	BoundAt time.Time
	// Status is the agent's last report.
	Status         corev1.PodStatus
	StatusRevision uint64
	// Failure is the last failure of the current step.
	Failure *events.DispatchFailed
	// Contact is set while the node is not Ready.
	Contact *events.ContactLost
	// Eviction is set from when the pod is being stopped to leave its node.
	Eviction *Eviction
	Ended    *events.AttemptEnded
	// WasLast says that the pod finished while it held this claim.
	WasLast bool

	steps           []string
	startDeadline   time.Time
	authorized      bool
	started         bool
	contactRevision uint64
	unbound         bool
}

// A Deletion is under way.
type Deletion struct {
	RequestedAt        time.Time
	GracePeriodSeconds int64
}

// An Eviction stops the containers as a deletion does.
type Eviction struct {
	Deletion
	Message string
}

// Deadline is when the containers are killed.
func (d Deletion) Deadline() time.Time { return d.RequestedAt.Add(d.grace()) }

func (d Deletion) grace() time.Duration { return time.Duration(d.GracePeriodSeconds) * time.Second }

// Holds reports whether the claim has yet to be released.
func (a Attempt) Holds() bool { return a.Claim.Attempt > 0 && !a.unbound }

// Started reports whether the attempt is under way, and a container has started in it.
func (a Attempt) Started() bool { return a.active() && a.started }

func (a Attempt) active() bool     { return a.Holds() && a.Ended == nil }
func (a Attempt) bound() bool      { return !a.BoundAt.IsZero() }
func (a Attempt) dispatched() bool { return a.bound() && len(a.steps) == 0 }
func (a Attempt) at(step string) bool {
	return len(a.steps) > 0 && a.steps[0] == step
}

func (a Attempt) silent() bool {
	return a.Contact != nil && a.Contact.Reason != protocol.ReasonAgentUnwell
}

func (a Attempt) retryAt() time.Time {
	if a.Ended == nil {
		return time.Time{}
	}
	return a.Ended.RetryAt
}

// UID is empty if the name has never been used.
func (s State) UID() string {
	if s.Pod == nil {
		return ""
	}
	return string(s.Pod.UID)
}

// Exists reports whether the name is taken.
func (s State) Exists() bool { return s.Pod != nil && !s.Deleted && !s.Expired }

// HasHad reports whether a pod of this name has had a UID.
func (s State) HasHad(uid string) bool { return slices.Contains(s.usedUIDs, uid) }

func (s State) key() events.Key { return events.PodKey(s.Pod.Namespace, s.Pod.Name) }

// wants gives the attempt for which the pod needs a slot, or 0.
func (s State) wants() int {
	if !s.Exists() || s.Final != nil || s.Attempt.Holds() {
		return 0
	}
	return s.Attempt.Claim.Attempt + 1
}

// Phase is Kubernetes' phase.
func (s State) Phase() corev1.PodPhase {
	switch a := s.Attempt; {
	case s.Final != nil:
		return s.Final.Phase
	case a.Holds() && a.authorized && a.Contact != nil:
		return corev1.PodUnknown
	case a.active() && a.Status.Phase == corev1.PodRunning:
		return corev1.PodRunning
	}
	return corev1.PodPending
}

// Stage says more than Phase.
func (s State) Stage() commands.Stage {
	switch a := s.Attempt; {
	case s.Deleted:
		return commands.StageDeleted
	case s.Deletion != nil:
		return commands.StageTerminating
	case !a.Holds() && s.Final != nil:
		return commands.StageFinished
	case !a.Holds():
		return commands.StageWaiting
	case a.Ended != nil:
		return commands.StageReleasing
	case a.started:
		return commands.StageRunning
	case a.dispatched():
		return commands.StageStarting
	}
	return commands.StageDispatching
}

// Summary is what the other actors need to know of the pod.
func (s State) Summary() protocol.PodSummary {
	summary := protocol.PodSummary{
		Key: s.key(), Pod: s.Pod, Order: s.order,
		Wants: s.wants(), BackingOff: !s.Attempt.retryAt().IsZero(), Waiting: s.Waiting, Finished: s.Final != nil, Deleting: s.Deletion != nil,
	}
	if s.Daemon != nil && s.Exists() {
		summary.Daemon = &protocol.DaemonSummary{
			Daemon: *s.Daemon, CreatedAt: s.CreatedAt, ReadySince: s.readySince, EndedAt: s.endedAt,
			Deleting: s.Deletion != nil, OutOfTouch: s.Attempt.Contact != nil,
		}
	}
	if a := s.Attempt; a.Holds() {
		summary.Claim = a.Claim
		summary.Refused = a.Ended != nil && a.Ended.Reason == reasonClaimRefused
		summary.Bound, summary.Dispatched = a.active() && a.bound(), a.active() && a.dispatched()
		summary.CannotOverlap = s.Final != nil || s.Deletion != nil || a.Ended != nil && !a.authorized
	}
	return summary
}

// maxArchivedUIDs keeps a name's residue well within a commit.
const maxArchivedUIDs = 10_000

// Residue implements shell.Closable.
func (Rules) Residue(s State) (events.Archived, bool) {
	return events.Archived{UIDs: s.usedUIDs[max(0, len(s.usedUIDs)-maxArchivedUIDs):]}, !s.Exists()
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch s = s.evolve(event, in); {
	case s.Daemon == nil:
	case !s.Ready():
		s.readySince = time.Time{}
	case s.readySince.IsZero():
		s.readySince = in.Time
	}
	return s
}

// Ready reports whether the pod runs, and its agent's last word is that it is ready.
func (s State) Ready() bool {
	return s.Phase() == corev1.PodRunning && podspec.IsReady(s.Attempt.Status)
}

func (s State) evolve(event events.Event, in events.Commit) State {
	switch e := event.(type) {
	case events.PodCreated:
		return State{
			Pod: e.Pod, Daemon: e.Daemon, CreatedAt: in.Time, order: in.Seq,
			usedUIDs: append(slices.Clip(s.usedUIDs), string(e.Pod.UID)),
		}
	case events.Archived:
		return State{usedUIDs: e.UIDs}
	case events.PodUpdated:
		s.Pod, s.Revision = e.Pod, max(s.Revision+1, int(in.Time.UnixMilli()))
	case events.PodWaiting:
		s.Waiting = e
	case events.NodeChosen:
		s.Attempt, s.Waiting = Attempt{Claim: e.Claim, OnHost: e.Host}, events.PodWaiting{}
	case events.Bound:
		s.Attempt.BoundAt, s.Attempt.steps, s.Attempt.startDeadline = in.Time, e.Steps, e.StartDeadline
		if s.StartTime.IsZero() {
			s.StartTime = in.Time
		}
	case events.StartAuthorized:
		s.Attempt.authorized = true
	case events.StepCompleted:
		s.Attempt.steps, s.Attempt.Failure = s.Attempt.steps[1:], nil
	case events.DispatchFailed:
		s.Attempt.Failure, s.failures = &e, e.Failures
	case events.StatusReported:
		s.Attempt.Status, s.Attempt.StatusRevision = e.Status, e.Revision
		if anyStarted(e.Status) {
			s.Attempt.started, s.hasRun, s.failures, s.setbacks = true, true, 0, 0
		}
	case events.ContactLost:
		s.Attempt.Contact, s.Attempt.contactRevision = &e, e.NodeRevision
	case events.ContactRestored:
		s.Attempt.Contact, s.Attempt.contactRevision = nil, e.NodeRevision
	case events.DeletionRequested:
		s.Deletion = &Deletion{RequestedAt: in.Time, GracePeriodSeconds: e.GracePeriodSeconds}
	case events.EvictionRequested:
		s.Attempt.Eviction = &Eviction{Deletion{RequestedAt: in.Time, GracePeriodSeconds: e.GracePeriodSeconds}, e.Message}
	case events.PodFinished:
		s.Final, s.Attempt.WasLast, s.endedAt = &e, s.Attempt.Holds(), in.Time
	case events.AttemptEnded:
		s.Attempt.Ended, s.Attempt.Status = &e, abandon(s.Attempt.Status, in.Time)
		if e.Reason == reasonCellLost || e.Reason == reasonEvicted {
			s.shortStays = s.shortStaysAt(in.Time)
		}
		if e.Reason == reasonInterrupted && s.Attempt.authorized {
			s.interruptions++
		}
		if !e.RetryAt.IsZero() {
			s.failures, s.setbacks = 0, s.setbacks+1
		}
	case events.Unbound:
		s.Attempt.unbound = true
		if s.Final == nil {
			s.Earlier = carryOver(s.Earlier, s.Attempt.Status)
		}
	case events.PodDeleted:
		s.Deleted = true
	case events.PodExpired:
		s.Expired = true
	}
	return s
}

// steps lays out a new dispatch.
func (r Rules) steps(s State) []string {
	var fittings []string
	if r.fitsOut(s) {
		fittings = dispatch.Fittings(r.wishes(s))
	}
	return slices.Concat(fittings, r.Preparation, []string{dispatch.Start})
}

// fitsOut reports whether the attempt's machine was bought for this pod.
func (r Rules) fitsOut(s State) bool { return r.Cloud && s.Daemon == nil && !s.Attempt.OnHost }

// node names the attempt's node in a message.
func (a Attempt) node() string {
	if a.OnHost {
		return "host " + a.Claim.Node
	}
	return "cell " + a.Claim.Node
}

func (s State) wishes() annotation.Settings {
	wishes, _ := annotation.Parse(s.Pod.Annotations) // Admission has refused bad ones.
	return wishes
}

func (r Rules) wishes(s State) annotation.Settings {
	wishes := s.wishes()
	wishes.InstanceProfile = cmp.Or(wishes.InstanceProfile, r.DefaultProfile)
	return wishes
}
