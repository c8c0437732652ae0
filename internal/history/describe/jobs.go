package describe

import (
	"fmt"
	"strings"
	"time"

	"github.com/cellactor/cellactor/events"
)

func ofJob(event events.Event) string {
	switch e := event.(type) {
	case events.JobApplied:
		if e.Scheduled != nil {
			return fmt.Sprintf("Created by the CronJob %s, for %s", e.Scheduled.CronJob, moment(e.Scheduled.At))
		}
		return "Applied the Job's manifest"
	case events.JobWaiting:
		return because("Waiting to start", e.Message)
	case events.JobUnblocked:
		return "The Jobs that it comes after are Complete"
	case events.JobInputsChosen:
		return "Chose the inputs for all of its pods"
	case events.JobStarted:
		return "Began to run its pods"
	case events.JobSuspended:
		return "Suspended, so its pods are stopped"
	case events.JobResumed:
		return "Resumed after its suspension"
	case events.JobHalted:
		return because("Stopped making pods", e.Reason, e.Message)
	case events.JobJudged:
		return because("Reached the verdict "+string(e.Verdict), e.Reason, e.Message)
	case events.JobFinished:
		return "Finished, since its last pod has ended"
	case events.JobRetried:
		return "Opened again, for the indexes that have not succeeded"
	case events.JobDeletionRequested:
		return because("Asked to stop its pods and be deleted", e.Message)
	case events.JobEmptied:
		return "Marked its finished pods for deletion"
	case events.JobReported:
		return "Its CronJob has heard of the change"
	case events.JobDeleted:
		return "Deleted with its pods; its name is free"
	}
	return ofTry(event)
}

func ofTry(event events.Event) string {
	switch e := event.(type) {
	case events.TriesPlanned:
		return "Planned " + tries(e.Tries...)
	case events.TriesStopped:
		return "Stopped " + tries(e.Tries...) + ", for a lower parallelism"
	case events.TryRestarted:
		return fmt.Sprintf("Heard of restart %d in %s", e.Restarts, tries(e.Try))
	case events.TryTerminating:
		return "Heard that the pod of " + tries(e.Try) + " is being deleted" + counted(e.Count)
	case events.TryEnded:
		sentence := fmt.Sprintf("Recorded the end of %s, the pod %s", tries(e.Try), e.Pod)
		if e.ExitCode != nil {
			sentence += fmt.Sprintf(", with exit code %d", *e.ExitCode)
		}
		return because(sentence, e.Reason, e.Message) + counted(e.Count)
	case events.PodCounted:
		return "Its Job has recorded its end"
	case events.Forestalled:
		return "Ruled out the planned UID " + e.UID + ", which was never created"
	}
	return ""
}

func tries(all ...events.Try) string {
	const mostNamed = 3
	if len(all) > mostNamed {
		return fmt.Sprintf("%d tries", len(all))
	}
	names := make([]string, len(all))
	for i, try := range all {
		names[i] = fmt.Sprintf("try %d of index %d", try.Number, try.Index)
	}
	return strings.Join(names, ", ")
}

func counted(count events.Count) string {
	if count.Outcome == "" {
		return ""
	}
	return "; it counts as " + string(count.Outcome) + retrying(count.RetryAt)
}

func ofCronJob(event events.Event) string {
	switch e := event.(type) {
	case events.CronJobApplied:
		if e.CronJob == nil {
			return "Applied the CronJob's manifest"
		}
		return fmt.Sprintf("Applied, with the schedule %q", e.CronJob.Spec.Schedule)
	case events.RunHeld:
		return "Holds the run for " + moment(e.At) + " until the earlier Job has finished"
	case events.RunStarted:
		sentence := fmt.Sprintf("Started the Job %s, for %s", e.Job, moment(e.At))
		if e.Replaces {
			sentence += ", in place of the unfinished one"
		}
		return sentence
	case events.RunsSkipped:
		if e.Count > 1 {
			return because(fmt.Sprintf("Skipped the %d runs from %s to %s", e.Count, moment(e.First), moment(e.Last)), e.Reason, e.Message)
		}
		return because("Skipped the run for "+moment(e.First), e.Reason, e.Message)
	case events.RunChanged:
		if e.Verdict == "" {
			return "Heard that its Job " + e.Job + " runs again"
		}
		return fmt.Sprintf("Heard that its Job %s is %s", e.Job, e.Verdict)
	case events.RunRemoved:
		if e.Message != "" {
			return because("Did not create its Job "+e.Job, e.Message)
		}
		return "Heard that its Job " + e.Job + " is deleted"
	case events.CronJobRestored:
		return "Will not create a Job that the backup has planned and lacks"
	case events.CronJobDeletionRequested:
		return "Asked to delete its Jobs and be deleted"
	case events.CronJobDeleted:
		return "Deleted with its Jobs; its name is free"
	}
	return ""
}

func moment(at time.Time) string { return at.UTC().Format(time.RFC3339) }
