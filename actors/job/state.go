// Package job holds the rules of a Job. The Job records each pod before that is created, and each pod's end before
// that pod can go. A pod's name and UID derive from the Job, the index and the try, so a repeat creates no second pod.
package job

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/kube/indexset"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// Rules are the pure functions of a Job.
type Rules struct{}

// State is the fold of one name's commits. Its size follows the parallelism and the failures, and not the completions.
// Its fields are all exported, so that it can be packed.
type State struct {
	// Job is the manifest, and nil if the name has never been used or its history is archived.
	Job       *batchv1.Job
	Scheduled *events.Scheduled
	CreatedAt time.Time
	// Order is the place of the Job's creation in the log.
	Order uint64
	// UsedUIDs has those of all Jobs of this name.
	UsedUIDs []string

	// Unblocked says that the Jobs which this one comes after have been Complete.
	Unblocked bool
	// SuspensionChangedAt is zero if the Job has never been suspended.
	Suspended           bool
	SuspensionChangedAt time.Time

	// Planned counts all pods so far. Succeeded and Failed count them as Kubernetes' status does, which leaves out the Ignored.
	Planned                    int64
	Succeeded, Failed, Ignored int32
	Completed                  indexset.Set `json:",omitzero"`
	Dollars                    float64
	// Tries has the pods that may exist and have yet to end, the oldest first.
	Tries []*Try `json:",omitzero"`
	// Retries counts the times that the Job was opened again. Each begins a new Round.
	Retries int
	Round

	// Revision rises when the Job finishes, runs again or is emptied. Reported is the last that its CronJob has heard.
	Revision, Reported int
	DeletingAt         time.Time
	Emptied, Deleted   bool
}

// A Round is what a retry starts afresh.
type Round struct {
	// RetriedAt is zero in the first round.
	RetriedAt    time.Time
	Waiting      events.JobWaiting
	WaitingSince time.Time
	Inputs       []events.Input `json:",omitzero"`
	StartTime    time.Time
	// Next is above every index that this round has tried.
	Next int32
	// Again has the indexes that wait for another try, in order.
	Again         []Again      `json:",omitzero"`
	FailedIndexes indexset.Set `json:",omitzero"`
	// Drained says that a pod has succeeded. In a Job without completions, that means that the work queue is empty.
	Drained bool
	// Failures counts against the backoffLimit. Streak counts the failures since the last success, and NotBefore follows from it.
	Failures, Streak int32
	NotBefore        time.Time

	Halt                 *events.JobHalted
	Verdict              *events.JobJudged
	JudgedAt, FinishedAt time.Time
}

// Exists reports whether the name is taken.
func (s State) Exists() bool { return s.Job != nil && !s.Deleted }

// UID is empty if the name has never been used.
func (s State) UID() string {
	if s.Job == nil {
		return ""
	}
	return string(s.Job.UID)
}

// HasHad reports whether a Job of this name has had a UID.
func (s State) HasHad(uid string) bool { return slices.Contains(s.UsedUIDs, uid) }

// Finished gives Complete or Failed once the Job has a verdict and its last pod has ended, and "" until then.
func (s State) Finished() batchv1.JobConditionType {
	if s.FinishedAt.IsZero() {
		return ""
	}
	return s.Verdict.Verdict
}

// Deleting reports whether the Job's deletion has been requested.
func (s State) Deleting() bool { return !s.DeletingAt.IsZero() }

func (s State) key() events.Key { return events.JobKey(s.Job.Namespace, s.Job.Name) }

// open reports whether the Job may still make pods, now or later.
func (s State) open() bool { return s.Exists() && !s.Deleting() && s.Verdict == nil && s.Halt == nil }

// running reports whether the Job may make pods now.
func (s State) running() bool { return s.open() && !s.Suspended && !s.StartTime.IsZero() }

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch e := event.(type) {
	case events.JobApplied:
		if !s.Exists() {
			s = State{Scheduled: e.Scheduled, CreatedAt: in.Time, Order: in.Seq, UsedUIDs: append(slices.Clip(s.UsedUIDs), string(e.Job.UID))}
		}
		s.Job = e.Job
	case events.Forestalled:
		s.UsedUIDs = append(slices.Clip(s.UsedUIDs), e.UID)
	case events.Archived:
		return State{UsedUIDs: e.UIDs}
	case events.JobWaiting:
		s.Waiting, s.WaitingSince = e, in.Time
	case events.JobUnblocked:
		s.Unblocked, s.Waiting = true, events.JobWaiting{}
	case events.JobInputsChosen:
		s.Inputs, s.Waiting = slices.Concat(s.Inputs, e.Inputs), events.JobWaiting{}
	case events.JobStarted:
		s.StartTime = in.Time
	case events.JobSuspended:
		s.Suspended, s.SuspensionChangedAt, s.Tries = true, in.Time, stopAll(s.Tries, StopFreely)
	case events.JobResumed:
		s.Suspended, s.SuspensionChangedAt, s.StartTime = false, in.Time, time.Time{}
	case events.JobHalted:
		s.Halt = &e
	case events.JobJudged:
		s.Verdict, s.JudgedAt, s.Waiting = &e, in.Time, events.JobWaiting{}
		s.Tries = stopAll(s.Tries, stopFor(e.Verdict))
	case events.JobFinished:
		s.FinishedAt, s.Again = in.Time, nil
		s.Revision++
	case events.JobRetried:
		s.Round = s.nextRound(in.Time)
		s.Retries++
		s.Revision++
	case events.JobDeletionRequested:
		s.DeletingAt, s.Tries = in.Time, stopAll(s.Tries, StopFreely)
	case events.JobEmptied:
		s.Emptied = true
		s.Revision++
	case events.JobReported:
		s.Reported = e.Revision
	case events.JobDeleted:
		s.Deleted = true
	default:
		return s.evolveTries(event)
	}
	return s
}

func (s State) nextRound(now time.Time) Round {
	if podspec.IsIndexed(s.Job) {
		return Round{RetriedAt: now}
	}
	return Round{RetriedAt: now, Next: s.Next} // Each pod keeps an index of its own, under which its artifacts are found.
}

// Tombstone implements entity.Closable.
func (Rules) Tombstone(s State) (events.Archived, bool) {
	return entity.TombstoneOf(s.UsedUIDs), !s.Exists()
}

// Rest implements entity.Resting: a finished Job rests until its time to live is over.
func (Rules) Rest(s State) (entity.Rest, bool) {
	if !s.Exists() || s.Finished() == "" || s.Deleting() || s.owesNews() {
		return entity.Rest{}, !s.Exists()
	}
	return entity.Rest{UID: s.UID(), Created: s.Order, Labels: s.Job.Labels, Phase: string(s.Finished()), Until: s.expiresAt()}, true
}

// expiresAt is zero unless the Job has finished and has a time to live.
func (s State) expiresAt() time.Time {
	ttl := s.Job.Spec.TTLSecondsAfterFinished
	if ttl == nil || s.FinishedAt.IsZero() {
		return time.Time{}
	}
	return s.FinishedAt.Add(time.Duration(*ttl) * time.Second)
}

func (s State) owesNews() bool { return s.Scheduled != nil && s.Reported < s.Revision }
