package pod

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/podspec"
	"github.com/cellactor/cellactor/internal/protocol"
)

// Why an attempt ends, or a pod fails.
const (
	reasonFinished       = "Finished"
	reasonDeleted        = "Deleted"
	reasonClaimRefused   = "ClaimRefused"
	reasonCellFault      = "CellFault"
	reasonCellLost       = "CellLost"
	reasonDispatchFailed = "DispatchFailed"
	reasonStartDeadline  = "StartDeadlineExceeded"
	reasonOutcomeUnknown = "OutcomeUnknown"
	reasonEvicted        = "Evicted"
	reasonInterrupted    = "SpotInterrupted"
	reasonNotFound       = "NotFound"
)

// maxFailures is how many failed dispatches in a row a pod gets.
const maxFailures = 3

// A pod moves at once, unless it has lost or been evicted from more than
// maxShortStays nodes in a row, each within shortStay.
const (
	maxShortStays = 5
	shortStay     = 10 * time.Minute
)

var (
	stepBackoff    = backoff.Policy{First: time.Second, Cap: 30 * time.Second}
	attemptBackoff = backoff.Policy{First: 10 * time.Second, Cap: 5 * time.Minute}
)

func (s State) refused(c refused) events.List {
	if s.Attempt.bound() {
		return nil
	}
	return s.move(reasonClaimRefused, c.why)
}

func (s State) dispatchFailed(step string, err error, now time.Time) events.List {
	failure := events.DispatchFailed{Step: step, Message: err.Error(), Failures: s.failures + 1}
	var ending events.List
	switch class := fault.ClassOf(err); {
	case class == fault.Permanent:
		ending = s.fail(reasonDispatchFailed, failure.Message)
	case class == fault.Cell && s.mayHaveRunOnce():
		ending = s.move(reasonCellFault, failure.Message)
	case failure.Failures >= maxFailures:
		message := fmt.Sprintf("%d dispatches in a row failed, the last with: %s", failure.Failures, failure.Message)
		ending = s.giveUp(reasonDispatchFailed, message, now)
	case class == fault.Cell:
		ending = s.move(reasonCellFault, failure.Message)
	default:
		failure.RetryAt = now.Add(stepBackoff.Delay(failure.Failures, s.UID())).UTC()
	}
	return append(events.List{failure}, ending...)
}

func (s State) nodeReadiness(c protocol.NodeReadiness, now time.Time) events.List {
	a := s.Attempt
	switch {
	case c.Revision <= a.contactRevision:
		return nil
	case c.Ready:
		return events.List{events.ContactRestored{NodeRevision: c.Revision}}
	case !a.authorized: // Nothing runs yet, so there is nothing to wait for.
		return s.dispatchFailed("", fault.New(fault.Cell, "%s is not ready: %s", a.node(), c.Message), now)
	}
	return events.List{events.ContactLost{NodeRevision: c.Revision, Reason: c.Reason, Message: c.Message}}
}

func (s State) evict(c protocol.Evict, now time.Time) events.List {
	if c.Reclaimed {
		return s.interrupt(c.Message)
	}
	message := fmt.Sprintf("%s was lost: %s", s.Attempt.node(), c.Message)
	if !s.Attempt.started && s.stopping() == nil {
		return s.dispatchFailed("", fault.New(fault.Cell, "%s", message), now)
	}
	return s.moveOn(reasonCellLost, message, now)
}

// moveOn is move with a back-off: a pod that takes its own machine down, or is
// evicted wherever it goes, must not buy one after another.
func (s State) moveOn(reason, message string, now time.Time) events.List {
	if excess := s.shortStaysAt(now) - maxShortStays; excess > 0 && s.Deletion == nil && !s.mayHaveRunOnce() {
		return s.retryLater(reason, message, excess, now)
	}
	return s.move(reason, message)
}

// interrupt is for a cell that the cloud takes back, which is nobody's failure. As
// after any attempt, the next one waits until the machine is confirmed gone.
func (s State) interrupt(cause string) events.List {
	message := fmt.Sprintf("cell %s was reclaimed: %s", s.Attempt.Claim.Node, cause)
	switch retries := s.wishes().RetryOnInterruption; {
	case s.Deletion != nil:
		return s.fail(reasonDeleted, message)
	case s.mayHaveRunOnce() && s.interruptions >= retries:
		return s.fail(reasonInterrupted, fmt.Sprintf("%s; the pod has restartPolicy Never, and cellactor/retry-on-interruption allows %d further runs", message, retries))
	}
	return s.again(events.AttemptEnded{Reason: reasonInterrupted, Message: message})
}

// shortStaysAt gives the count if the node is left at that moment.
func (s State) shortStaysAt(left time.Time) int {
	if s.Attempt.bound() && left.Sub(s.Attempt.BoundAt) >= shortStay {
		return 0
	}
	return s.shortStays + 1
}

// missing is no fault of the pod's on a host, which may just have been rebooted.
func (s State) missing(now time.Time) events.List {
	message := fmt.Sprintf("the agent of %s is healthy and no longer has the pod", s.Attempt.Claim.Node)
	switch {
	case s.Deletion != nil:
		return s.fail(reasonDeleted, message)
	case s.Attempt.OnHost && s.Pod.Spec.RestartPolicy != corev1.RestartPolicyNever:
		return s.moveOn(reasonNotFound, message, now)
	}
	return s.fail(reasonNotFound, message)
}

func (s State) startOverdue(now time.Time) events.List {
	a := s.Attempt
	if a.started || a.silent() || s.stopping() != nil {
		return nil
	}
	message := fmt.Sprintf("no container started within %s", a.startDeadline.Sub(a.BoundAt).Round(time.Second))
	for _, c := range podspec.Statuses(a.Status) {
		if waiting := c.State.Waiting; waiting != nil && waiting.Message != "" {
			message += fmt.Sprintf("; %s: %s: %s", c.Name, waiting.Reason, waiting.Message)
			break
		}
	}
	return s.giveUp(reasonStartDeadline, message, now)
}

// mayHaveRunOnce reports whether another attempt could run a job twice.
func (s State) mayHaveRunOnce() bool {
	return s.Pod.Spec.RestartPolicy == corev1.RestartPolicyNever && s.Attempt.authorized
}

// move ends the attempt, and leaves the pod to make another if it may.
func (s State) move(reason, message string) events.List {
	switch {
	case s.Deletion != nil:
		return s.fail(reasonDeleted, message)
	case s.mayHaveRunOnce():
		return s.fail(reasonOutcomeUnknown, message+"; the outcome is unknown, and a pod with restartPolicy Never is not run twice")
	}
	return s.again(events.AttemptEnded{Reason: reason, Message: message})
}

// again ends the attempt so that another follows. A daemon's pod has only one, and
// its set makes the next pod.
func (s State) again(end events.AttemptEnded) events.List {
	if s.Daemon != nil {
		return s.fail(end.Reason, end.Message)
	}
	return events.List{end}
}

// giveUp fails the pod, unless it is a service that has run before: that one
// outlives the outage, without a cell, and tries again.
func (s State) giveUp(reason, message string, now time.Time) events.List {
	if s.Pod.Spec.RestartPolicy != corev1.RestartPolicyAlways || !s.hasRun {
		return s.fail(reason, message)
	}
	return s.retryLater(reason, message, s.setbacks+1, now)
}

func (s State) retryLater(reason, message string, inARow int, now time.Time) events.List {
	retryAt := now.Add(attemptBackoff.Delay(inARow, s.UID())).UTC()
	return s.again(events.AttemptEnded{Reason: reason, Message: message, RetryAt: retryAt})
}

// fail ends the pod for good, and the attempt with it.
func (s State) fail(reason, message string) events.List {
	facts := events.List{events.PodFinished{Phase: corev1.PodFailed, Reason: reason, Message: message}}
	if s.Attempt.active() {
		facts = append(facts, events.AttemptEnded{Reason: reason})
	}
	return facts
}
