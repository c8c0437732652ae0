package sim

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// audit verify checks what the log alone shows of Jobs: the parallelism, one count for each pod, one success for each
// index, no pod after the verdict, and no scheduled time twice. These checks add the world outside the log.

func (o *oracle) jobCommitted(commit events.Commit) {
	s := o.jobs.latest[commit.Key()].State
	for _, event := range commit.Events {
		switch e := event.(type) {
		case events.JobJudged:
			o.stoppedAt[commit.UID] = commit.Seq
			if e.Reason == batchv1.JobReasonCompletionsReached && s.Job.Spec.Completions != nil {
				o.require(s.Succeeded == *s.Job.Spec.Completions, "%s is Complete with %d successes", commit.UID, s.Succeeded)
			}
		case events.JobDeletionRequested:
			o.stoppedAt[commit.UID] = commit.Seq
		case events.JobRetried:
			delete(o.stoppedAt, commit.UID)
		case events.JobUnblocked:
			o.require(o.completed[podspec.After(s.Job)[0]], "%s starts, and the Job that it comes after has never been Complete", commit.UID)
		case events.JobFinished:
			o.completed[commit.Name] = o.completed[commit.Name] || s.Verdict.Verdict == batchv1.JobComplete
		case events.TryEnded:
			ranToItsEnd := e.Phase == "Succeeded" && !o.cutShort[e.UID]
			o.require(!ranToItsEnd || e.Outcome == events.OutcomeSucceeded, "%s has succeeded, and counts as %q", e.Pod, e.Outcome)
		}
	}
}

// cronJobCommitted holds the events against the simulated schedule, which has every minute.
func (o *oracle) cronJobCommitted(commit events.Commit) {
	dealtWith := func(first, last time.Time, count int) {
		o.require(first.Equal(o.nextRun[commit.UID]) && last.Sub(first) == time.Duration(count-1)*time.Minute && !last.After(commit.Time),
			"the CronJob deals with %d times from %s to %s, and its next is %s", count, first, last, o.nextRun[commit.UID])
		o.nextRun[commit.UID] = last.Add(time.Minute)
	}
	s := o.cronJobs.latest[commit.Key()].State
	for _, event := range commit.Events {
		switch e := event.(type) {
		case events.CronJobApplied:
			if o.nextRun[commit.UID].IsZero() {
				o.nextRun[commit.UID] = commit.Time.Truncate(time.Minute).Add(time.Minute)
			}
		case events.RunsSkipped:
			dealtWith(e.First, e.Last, e.Count)
		case events.RunStarted:
			dealtWith(e.At, e.At, 1)
			o.require(!o.scheduled[e.UID], "%s gets a second Job", e.At)
			// During the pause, only the gateway keeps an apply from starting a run, and that is not simulated.
			o.require(e.At.After(o.disaster.restoredAt) || o.paused(), "%s gets a Job, though the lost log may have given it one", e.At)
			spec := s.CronJob.Spec
			o.require(spec.StartingDeadlineSeconds == nil || commit.Time.Sub(e.At) < time.Duration(*spec.StartingDeadlineSeconds+1)*time.Second,
				"the run for %s starts past its deadline", e.At)
			o.require(spec.ConcurrencyPolicy != batchv1.ForbidConcurrent || len(s.Active()) == 1, "the run for %s overlaps another", e.At)
		}
	}
}

// jobCreated remembers a scheduled Job even through a restore.
func (o *oracle) jobCreated(commit events.Commit) {
	for _, event := range commit.Events {
		if applied, is := event.(events.JobApplied); is && applied.Scheduled != nil {
			o.require(!o.scheduled[commit.UID], "%s gets a second Job", applied.Scheduled.At)
			o.scheduled[commit.UID] = true
		}
	}
}

// requireRoomInJob is asked when a container is about to run. It leaves out the pods that are being deleted, and those on lost hosts.
func (o *oracle) requireRoomInJob(c *container) {
	uid := c.Pod.Labels[batchv1.ControllerUidLabel]
	counts := func(one *container) bool {
		return one.Pod.Labels[batchv1.ControllerUidLabel] == uid && !o.abandoned[one.Claim] && !o.cutShort[one.Claim.UID]
	}
	if uid == "" || !counts(c) {
		return
	}
	index := c.Pod.Labels[batchv1.JobCompletionIndexAnnotation]
	for _, m := range slices.Concat(o.cloud.machines, o.hosts) {
		for _, other := range m.containers {
			sameIndex := index != "" && other.Pod.Labels[batchv1.JobCompletionIndexAnnotation] == index
			o.require(!sameIndex || !other.running() || !counts(other), "%s runs beside %s, of the same index", c.Pod.Name, other.Pod.Name)
		}
	}
}

// requireJobGoesOn checks that a controller sends no first start for a Job whose verdict or deletion it has read.
func (c *controller) requireJobGoesOn(start protocol.Start) {
	labels := start.Pod.Labels
	stoppedAt := c.oracle.stoppedAt[labels[batchv1.ControllerUidLabel]]
	knows := stoppedAt > 0 && c.seen[events.JobKey(start.Pod.Namespace, labels[batchv1.JobNameLabel])] >= stoppedAt
	c.require(!knows || c.startsSent[start.Claim], "%s is started after its Job's verdict or deletion", start.Pod.Name)
}

// requireCronJobAlive is asked when no fault has struck for minutes.
func (w *world) requireCronJobAlive() {
	for _, key := range w.oracle.cronJobs.keys {
		if s := w.oracle.cronJobs.latest[key].State; s.Exists() && s.DeletingAt.IsZero() && !*s.CronJob.Spec.Suspend {
			w.require(w.now.Sub(w.oracle.nextRun[s.UID()]) < time.Minute+time.Second, "the CronJob has stopped at %s", w.oracle.nextRun[s.UID()])
		}
	}
}

// unsettledJobs leaves a Job's pods to the checks of all pods.
func (w *world) unsettledJobs() string {
	for _, key := range w.oracle.jobs.keys {
		if s := w.oracle.jobs.latest[key].State; s.Exists() && !w.isSettled(s) {
			return fmt.Sprintf("%s is stuck, with %d pods", key, len(s.Tries))
		}
	}
	for _, key := range w.oracle.pods.keys {
		if s := w.oracle.pods.latest[key].State; s.Exists() && s.Job != nil {
			if owner := w.oracle.jobs.latest[events.JobKey(key.Namespace, s.Job.Job)].State; !owner.Exists() || owner.UID() != s.Job.JobUID {
				return key.String() + " has outlived its Job"
			}
		}
	}
	for _, key := range w.oracle.cronJobs.keys {
		s := w.oracle.cronJobs.latest[key].State
		if !s.Exists() {
			continue
		}
		kept := map[batchv1.JobConditionType]int32{}
		for _, run := range s.Runs {
			made := w.oracle.jobs.latest[events.JobKey(key.Namespace, run.Job)].State
			if !made.Exists() || made.UID() != run.UID || made.Finished() != run.Verdict || run.Replaced {
				return key.String() + " is wrong about " + run.Job
			}
			if !run.Interrupted {
				kept[run.Verdict]++
			}
		}
		spec := s.CronJob.Spec
		tooMany := kept[batchv1.JobComplete] > *spec.SuccessfulJobsHistoryLimit || kept[batchv1.JobFailed] > *spec.FailedJobsHistoryLimit
		if tooMany || !s.DeletingAt.IsZero() {
			return key.String() + " has Jobs to delete"
		}
	}
	return ""
}

func (w *world) isSettled(s job.State) bool {
	spec := s.Job.Spec
	switch {
	case s.Deleting():
		return false
	case s.Finished() != "":
		follower := w.oracle.jobs.latest[events.JobKey(s.Job.Namespace, secondStage)].State
		return spec.TTLSecondsAfterFinished == nil || follower.Exists() && slices.Contains(follower.Needs(), s.Job.Name)
	case s.Verdict != nil || w.goingDown:
		return false
	case s.Waiting.Reason == job.ReasonWaitingForJob:
		earlier := w.oracle.jobs.latest[events.JobKey(s.Job.Namespace, podspec.After(s.Job)[0])].State
		return !earlier.Exists() || earlier.Finished() == ""
	case s.Suspended:
		return len(s.Tries) == 0
	case s.Waiting.Reason == protocol.ReasonWaitingForInput:
		return w.awaitsInput(podspec.TemplateOf(s.Job))
	case spec.ActiveDeadlineSeconds != nil:
		return false
	}
	for _, try := range s.Tries {
		if pod := w.oracle.pods.latest[events.PodKey(s.Job.Namespace, try.Member.Name)].State; !try.Active() || pod.UID() != try.Member.UID {
			return false
		}
	}
	wanted := *spec.Parallelism
	if spec.Completions != nil {
		wanted = min(wanted, *spec.Completions-s.Succeeded-s.FailedIndexes.Len())
	}
	draining := s.Halt != nil || spec.Completions == nil && s.Drained
	return len(s.Tries) > 0 && (draining || len(s.Tries) == int(wanted))
}
