package job

import (
	"fmt"
	"math"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/indexset"
)

func failed(reason, message string) *events.JobJudged {
	return &events.JobJudged{Verdict: batchv1.JobFailed, Reason: reason, Message: message}
}

func complete(reason, message string) *events.JobJudged {
	return &events.JobJudged{Verdict: batchv1.JobComplete, Reason: reason, Message: message}
}

// verdict gives a new verdict, or nil. The order and the words are Kubernetes'. A podFailurePolicy has spoken before.
func (s State) verdict(now time.Time) *events.JobJudged {
	spec, failedIndexes := s.Job.Spec, s.FailedIndexes.Len()
	switch deadline := s.deadline(); {
	case s.Verdict != nil:
		return nil
	case s.Failures > *spec.BackoffLimit || s.hasRestartedTooOften():
		return failed(batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit")
	case !deadline.IsZero() && !now.Before(deadline):
		return failed(batchv1.JobReasonDeadlineExceeded, "Job was active longer than specified deadline")
	case spec.MaxFailedIndexes != nil && failedIndexes > *spec.MaxFailedIndexes:
		return failed(batchv1.JobReasonMaxFailedIndexesExceeded, "Job has exceeded the specified maximal number of failed indexes")
	case failedIndexes > 0 && failedIndexes+s.Succeeded >= *spec.Completions:
		return failed(batchv1.JobReasonFailedIndexes, "Job has failed indexes")
	}
	switch rule := s.successRule(); {
	case rule >= 0:
		return complete(batchv1.JobReasonSuccessPolicy, fmt.Sprint("Matched rules at index ", rule))
	case s.hasCompletions():
		return complete(batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods")
	case s.Halt != nil && len(s.Tries) == 0:
		return failed(s.Halt.Reason, s.Halt.Message)
	}
	return nil
}

// hasRestartedTooOften adds up the restarts of the pods that have not ended. Unlike failed pods, they fail the Job on reaching the limit.
func (s State) hasRestartedTooOften() bool {
	var restarts int64
	for _, try := range s.Tries {
		restarts += int64(try.Restarts)
	}
	return restarts >= max(int64(*s.Job.Spec.BackoffLimit), 1)
}

// deadline is zero while no clock runs.
func (s State) deadline() time.Time {
	seconds := s.Job.Spec.ActiveDeadlineSeconds
	if seconds == nil || s.StartTime.IsZero() || s.Suspended {
		return time.Time{}
	}
	// The cap keeps the seconds within a time.Duration.
	return s.StartTime.Add(time.Duration(min(*seconds, math.MaxInt32)) * time.Second)
}

// successRule gives the place of the first rule of the successPolicy that is met, or -1.
func (s State) successRule() int {
	if s.Job.Spec.SuccessPolicy == nil || s.Succeeded == 0 {
		return -1
	}
	for i, rule := range s.Job.Spec.SuccessPolicy.Rules {
		have, needed := s.Succeeded, int32(0)
		if rule.SucceededIndexes != nil {
			among, _ := indexset.Parse(*rule.SucceededIndexes) // Admission has refused bad ones.
			have, needed = s.Completed.Common(among), among.Len()
		}
		if rule.SucceededCount != nil {
			needed = *rule.SucceededCount
		}
		if needed > 0 && have >= needed {
			return i
		}
	}
	return -1
}

func (s State) hasCompletions() bool {
	if s.Job.Spec.Completions == nil {
		return s.Drained && s.holding() == 0
	}
	// A Job of no completions still waits for those that it comes after.
	return s.Succeeded >= *s.Job.Spec.Completions && !s.blocked()
}
