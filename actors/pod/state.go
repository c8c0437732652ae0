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
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/kube/ceiling"
	"github.com/cellactor/cellactor/internal/kube/placement"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// Rules are the pure functions of a pod.
type Rules struct {
	// StartDeadline is how long a pod may hold a cell with no container started.
	StartDeadline time.Duration
	// LostAfter is the healthcheck's. A Never pod's timeout is at least as long.
	LostAfter time.Duration
	DNS       workload.DNS
	// MaxProcesses is each pod's limit, and 0 for its node's own.
	MaxProcesses int64
	Registries   workload.Registries
	// MaxFileBytes bounds each pod's artifacts and caches together.
	MaxFileBytes int64
	// Cloud says that machines are set up and tagged for their pods.
	Cloud bool
	// DefaultProfile is for a pod that names no instance profile.
	DefaultProfile string
	// KeepFinished is how long a finished pod keeps its name, and 0 for ever.
	KeepFinished time.Duration
	// Ceiling, if set, gives a namespace's. Only Decide asks, and commits what follows, so no replay depends on it.
	Ceiling func(namespace string) ceiling.Ceiling
	// Admit, if set, says where a pod may run that has come under a ceiling.
	Admit placement.Admission
}

// State is the fold of one name's commits. It describes the latest pod of that
// name, and remembers only the UIDs of the earlier ones. Its fields are all exported, so that it can be packed.
type State struct {
	// Pod is the manifest, and nil if the name has never been used or its history is archived.
	Pod       *corev1.Pod
	CreatedAt time.Time
	// Owner is nil for a user's own pod.
	Owner *Owner
	// Daemon is what a DaemonSet has recorded in its pod. Other rules go by Owner or SharesNode.
	Daemon *events.Daemon
	// Job is what a Job has recorded in its pod. Counted says that the Job has recorded the pod's end,
	// and CutShort that the pod's deletion was requested before it had finished.
	Job               *events.JobTry `json:",omitempty"`
	Counted, CutShort bool           `json:",omitempty"`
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
	// Lapsed says that the pod's client has gone.
	Lapsed bool `json:",omitempty"`
	// Expired says that the pod has given up its name unasked, some time after it finished.
	Expired bool

	// Order is the place of the pod's creation in the log.
	Order uint64
	// ReadySince is kept for a daemon's pod. EndedAt is when the pod got its final phase.
	ReadySince, EndedAt time.Time
	// UsedUIDs has those of all pods of this name.
	UsedUIDs []string
	// HasRun says that a container has started, in any attempt.
	HasRun  bool
	Retries Retries
	// Dollars is the estimated cost of the attempts that have given their slots back.
	Dollars float64 `json:",omitempty"`
	// Files has the results of the latest attempt that may have run.
	Files commands.PodFiles `json:",omitzero"`
}

// An Owner is the object that made a pod. It alone changes the pod.
type Owner struct {
	Kind events.Kind
	Name string
}

// An Attempt is the life of one claim.
type Attempt struct {
	Claim   events.Claim
	OnHost  bool
	BoundAt time.Time
	// Burstable is as in events.NodeChosen.
	Burstable bool `json:",omitempty"`
	// HourlyPrice is paid from BoundAt on, and for the part of the cell's boot that the pod waited through.
	HourlyPrice float64 `json:",omitempty"`
	BootMillis  int64   `json:",omitempty"`
	// Ungranted has the quotas that have yet to grant a share of Usage.
	Ungranted []events.QuotaRef `json:",omitzero"`
	Usage     events.Usage      `json:",omitzero"`
	// Status is the agent's last report.
	Status         corev1.PodStatus
	StatusRevision uint64
	// Notes are those that have been recorded, while the attempt lasts.
	Notes workload.Notes `json:",omitzero"`
	// Failure is the last failure of the current step.
	Failure *events.DispatchFailed
	// Contact is set while the node is not Ready.
	Contact *events.ContactLost
	// CellStopped says that the cell has been found stopped, so it may have a result to hand over.
	CellStopped bool
	// Eviction is set from when the pod is being stopped to leave its node.
	Eviction *Eviction
	Ended    *events.AttemptEnded
	// WasLast says that the pod finished while it held this claim.
	WasLast bool
	// KeptUntil is set if the pod kept the claim after it had failed.
	KeptUntil time.Time `json:",omitzero"`
	// Unoffered must reach their caches before the claim is released.
	Unoffered []Generation `json:",omitzero"`
	// Sessions are open, the oldest first.
	Sessions []Session `json:",omitzero"`
	// EarlierEphemeral counts the ephemeral containers that the pod had before this attempt.
	EarlierEphemeral int `json:",omitempty"`

	// Steps are those of the dispatch that are still to take.
	Steps         []string
	StartDeadline time.Time
	// PullAdvancedAt is when a status last showed the progress of a pull, before any start.
	PullAdvancedAt time.Time `json:",omitzero"`
	// Authorized says that the start may have been sent, and HasStarted that a container has started.
	Authorized, HasStarted bool
	ContactRevision        uint64
	Unbound                bool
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
func (a Attempt) Holds() bool { return a.Claim.Attempt > 0 && !a.Unbound }

// Started reports whether the attempt is under way, and a container has started in it.
func (a Attempt) Started() bool { return a.active() && a.HasStarted }

func (a Attempt) active() bool     { return a.Holds() && a.Ended == nil }
func (a Attempt) bound() bool      { return !a.BoundAt.IsZero() }
func (a Attempt) dispatched() bool { return a.bound() && len(a.Steps) == 0 }
func (a Attempt) at(step string) bool {
	return len(a.Steps) > 0 && a.Steps[0] == step
}

func (a Attempt) silent() bool {
	return a.Contact != nil && a.Contact.Reason != protocol.ReasonAgentUnwell
}

// timeToCollect is added to each deadline that could end the attempt while its result is on its way.
func (a Attempt) timeToCollect() time.Duration {
	if a.CellStopped {
		return collectWithin
	}
	return 0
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

// SharesNode reports whether the pod runs beside a node's workload, in a slot that is kept for it there. Such a pod
// cannot move, has no say in the machine, pays nothing for it, and outlasts the workloads in a down.
func (s State) SharesNode() bool { return s.Daemon != nil }

// CreatedSeq is the place of the pod's creation in the log.
func (s State) CreatedSeq() uint64 { return s.Order }

// HasHad reports whether a pod of this name has had a UID.
func (s State) HasHad(uid string) bool { return slices.Contains(s.UsedUIDs, uid) }

func (s State) key() events.Key { return events.PodKey(s.Pod.Namespace, s.Pod.Name) }

// wants gives the attempt for which the pod needs a slot, or 0.
func (s State) wants() int {
	if !s.Exists() || s.Final != nil || s.Attempt.Holds() || s.lacksInputs() {
		return 0
	}
	return s.Attempt.Claim.Attempt + 1
}

// Phase is Kubernetes' phase.
func (s State) Phase() corev1.PodPhase {
	switch a := s.Attempt; {
	case s.Final != nil:
		return s.Final.Phase
	case a.Holds() && a.Authorized && a.Contact != nil:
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
	case s.kept():
		return commands.StageKept
	case a.HasStarted:
		return commands.StageRunning
	case a.dispatched():
		return commands.StageStarting
	}
	return commands.StageDispatching
}

// Summary is what the other actors need to know of the pod.
func (s State) Summary() protocol.PodSummary {
	summary := protocol.PodSummary{
		Key: s.key(), Pod: s.Pod, Order: s.Order, LacksInputs: s.lacksInputs(),
		Wants: s.wants(), BackingOff: !s.Attempt.retryAt().IsZero(), Waiting: s.Waiting, Finished: s.Final != nil, Deleting: s.Deletion != nil,
	}
	if s.Daemon != nil && s.Exists() {
		summary.Daemon = &protocol.DaemonSummary{
			Daemon: *s.Daemon, CreatedAt: s.CreatedAt, ReadySince: s.ReadySince, EndedAt: s.EndedAt,
			Deleting: s.Deletion != nil, OutOfTouch: s.Attempt.Contact != nil,
		}
	}
	if a := s.Attempt; a.Holds() {
		summary.Claim, summary.HourlyPrice, summary.Ungranted = a.Claim, a.HourlyPrice, a.Ungranted
		summary.OnHost = a.OnHost
		summary.Refused = a.Ended != nil && a.Ended.Reason == reasonClaimRefused
		summary.Bound, summary.Dispatched = a.active() && a.bound(), a.active() && a.dispatched()
		summary.CannotOverlap = s.Final != nil || s.Deletion != nil || a.Ended != nil && !a.Authorized
	}
	return summary
}

// Tombstone implements entity.Closable.
func (Rules) Tombstone(s State) (events.Archived, bool) {
	return entity.TombstoneOf(s.UsedUIDs), !s.Exists()
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	s.Retries = s.Retries.evolve(event, s.Attempt, in.Time)
	s = s.evolve(event, in)
	switch {
	case s.Daemon == nil:
	case !s.Ready():
		s.ReadySince = time.Time{}
	case s.ReadySince.IsZero():
		s.ReadySince = in.Time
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
			Pod: e.Pod, Owner: ownerOf(e), Daemon: e.Daemon, Job: e.Job, CreatedAt: in.Time, Order: in.Seq,
			UsedUIDs: append(slices.Clip(s.UsedUIDs), string(e.Pod.UID)),
		}
	case events.Archived:
		return State{UsedUIDs: e.UIDs}
	case events.Forestalled:
		s.UsedUIDs = append(slices.Clip(s.UsedUIDs), e.UID)
	case events.PodCounted:
		s.Counted = true
	case events.PodUpdated:
		s.Pod, s.Revision = e.Pod, max(s.Revision+1, int(in.Time.UnixMilli()))
	case events.PodWaiting:
		s.Waiting = e
	case events.NodeChosen:
		s.Attempt, s.Waiting = Attempt{Claim: e.Claim, OnHost: e.Host, Burstable: e.Burstable}, events.PodWaiting{}
		s.Attempt.EarlierEphemeral = len(s.Pod.Spec.EphemeralContainers)
		s.Attempt.HourlyPrice, s.Attempt.BootMillis = e.HourlyPrice, e.BootMillis
		s.Attempt.Ungranted, s.Attempt.Usage = e.Quotas, e.Usage
	case events.ShareGranted:
		s.Attempt.Ungranted = s.Attempt.Ungranted[1:]
	case events.InputsChosen:
		s.Files.Inputs, s.Waiting = withInputs(s.Files.Inputs, e.Inputs), events.PodWaiting{}
	case events.ArtifactSaved, events.ArtifactMissing, events.CacheNotSaved:
		s.Files = withResult(s.Files, e)
	case events.CacheSaved:
		s.Files = withResult(s.Files, e)
		s.Attempt.Unoffered = append(slices.Clip(s.Attempt.Unoffered), Generation{e, in.Seq})
	case events.CacheOffered:
		s.Attempt.Unoffered = slices.DeleteFunc(slices.Clone(s.Attempt.Unoffered), func(g Generation) bool { return g.Volume == e.Volume })
	case events.CellKept:
		s.Attempt.KeptUntil = e.Until
	case events.Bound:
		s.Attempt.BoundAt, s.Attempt.Steps, s.Attempt.StartDeadline = in.Time, e.Steps, e.StartDeadline
		s.StartTime = cmp.Or(s.StartTime, in.Time)
	case events.StartAuthorized:
		s.Attempt.Authorized, s.Files = true, commands.PodFiles{Inputs: s.Files.Inputs}
	case events.StepCompleted:
		s.Attempt.Steps, s.Attempt.Failure = s.Attempt.Steps[1:], nil
	case events.DispatchFailed:
		s.Attempt.Failure = &e
	case events.StatusReported:
		if !s.Attempt.HasStarted && pullAdvanced(s.Attempt.Status, e.Status) {
			s.Attempt.PullAdvancedAt = in.Time
		}
		s.Attempt.Status, s.Attempt.StatusRevision = e.Status, e.Revision
		if showsStart(e.Status) {
			s.Attempt.HasStarted, s.HasRun = true, true
		}
	case events.ImagePulled:
		s.Attempt.Notes = s.Attempt.Notes.WithPull(e)
	case events.CheckFailed:
		s.Attempt.Notes = s.Attempt.Notes.WithFailure(e)
	case events.TrafficBlocked:
		s.Attempt.Notes = s.Attempt.Notes.WithBlocked(e)
	case events.SessionOpened:
		s.Attempt.Sessions = s.Attempt.withSession(e, in.By)
	case events.SessionClosed:
		s.Attempt.Sessions = s.Attempt.withoutSession(e.ID)
	case events.ContactLost:
		s.Attempt.Contact, s.Attempt.ContactRevision = &e, e.NodeRevision
		s.Attempt.CellStopped = s.Attempt.CellStopped || e.Reason == protocol.ReasonCellStopped
	case events.ContactRestored:
		s.Attempt.Contact, s.Attempt.ContactRevision = nil, e.NodeRevision
	case events.DeletionRequested:
		s.Deletion = &Deletion{RequestedAt: in.Time, GracePeriodSeconds: e.GracePeriodSeconds}
		s.CutShort = s.CutShort || s.Job != nil && s.Final == nil
	case events.LeaseLapsed:
		s.Lapsed = true
	case events.EvictionRequested:
		s.Attempt.Eviction = &Eviction{Deletion{RequestedAt: in.Time, GracePeriodSeconds: e.GracePeriodSeconds}, e.Message}
	case events.PodFinished:
		s.Final, s.Attempt.WasLast, s.EndedAt = &e, s.Attempt.Holds(), in.Time
	case events.AttemptEnded:
		s.Attempt.Ended, s.Attempt.Status = &e, podspec.Abandon(s.Attempt.Status, in.Time)
		s.Attempt.Notes = workload.Notes{}
	case events.Unbound:
		s.Attempt.Unbound = true
		s.Dollars += s.Attempt.dollarsUntil(in.Time)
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

func ownerOf(created events.PodCreated) *Owner {
	switch {
	case created.Daemon != nil:
		return &Owner{Kind: events.KindDaemonSet, Name: created.Daemon.Set}
	case created.Job != nil:
		return &Owner{Kind: events.KindJob, Name: created.Job.Job}
	}
	return nil
}

// steps lays out a new dispatch.
func (r Rules) steps(s State) []string {
	var setupSteps []string
	if r.setsUp(s) {
		setupSteps = dispatch.SetupSteps(r.options(s))
	}
	if s.hasCaches() {
		setupSteps = append(setupSteps, dispatch.Caches)
	}
	steps := slices.Concat(setupSteps, []string{dispatch.Sandbox, dispatch.Start})
	if r.setsUp(s) && s.Attempt.Burstable {
		return dispatch.PullFirst(steps)
	}
	return steps
}

// setsUp reports whether the attempt's machine is a cloud's, and is to be set up for this pod.
func (r Rules) setsUp(s State) bool { return r.Cloud && !s.SharesNode() && !s.Attempt.OnHost }

// node names the attempt's node in a message.
func (a Attempt) node() string {
	if a.OnHost {
		return "host " + a.Claim.Node
	}
	return "cell " + a.Claim.Node
}

func (s State) options() annotation.Settings {
	options, _ := annotation.Parse(s.Pod.Annotations) // Admission has refused bad ones.
	return options
}

func (r Rules) options(s State) annotation.Settings {
	options := s.options()
	options.InstanceProfile = cmp.Or(options.InstanceProfile, r.DefaultProfile)
	return options
}
