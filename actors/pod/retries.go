package pod

import (
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

const (
	// maxFailures is how many failed dispatches in a row a pod gets.
	maxFailures = 3
	// A pod is in a crash loop when it has left more than maxCrashes nodes in a row, each within crashWindow.
	maxCrashes  = 5
	crashWindow = 10 * time.Minute
)

var (
	stepBackoff    = backoff.Policy{First: time.Second, Cap: 30 * time.Second}
	attemptBackoff = backoff.Policy{First: 10 * time.Second, Cap: 5 * time.Minute}
	// A pod that has never started may hold each cell until the start deadline, so it waits much longer than that.
	neverStartedBackoff = backoff.Policy{First: time.Minute, Cap: 2 * time.Hour}
)

// Retries is a pod's retry policy. It counts what has gone wrong, and says whether and when to try again.
type Retries struct {
	// Failures counts the failed dispatches in a row.
	Failures int
	// Backoffs counts the cells in a row that were given back, to wait and try again.
	Backoffs int
	// Crashes counts the nodes in a row that were lost, or evicted the pod, soon after it got them.
	Crashes int
	// Interruptions counts the attempts that may have run when their cell was reclaimed.
	Interruptions int
}

// evolve gives the counts after an event of an attempt.
func (r Retries) evolve(event events.Event, a Attempt, now time.Time) Retries {
	switch e := event.(type) {
	case events.DispatchFailed:
		r.Failures = e.Failures
	case events.StatusReported:
		if showsStart(e.Status) {
			r.Failures, r.Backoffs = 0, 0
		}
	case events.AttemptEnded:
		if e.Reason == reasonCellLost || e.Reason == reasonEvicted {
			r.Crashes = r.crashesAt(a, now)
		}
		if e.Reason == reasonInterrupted && a.Authorized {
			r.Interruptions++
		}
		if !e.RetryAt.IsZero() {
			r.Failures = 0
			r.Backoffs++
		}
	}
	return r
}

// crashesAt gives the count if the attempt leaves its node at that moment.
func (r Retries) crashesAt(a Attempt, left time.Time) int {
	if a.bound() && left.Sub(a.BoundAt) >= crashWindow {
		return 0
	}
	return r.Crashes + 1
}

// afterFailure gives the wait before a failed step is sent again, and reports false if the pod has had its tries.
func (r Retries) afterFailure(uid string) (time.Duration, bool) {
	return stepBackoff.Delay(r.Failures+1, uid), r.Failures+1 < maxFailures
}

// afterLeaving gives the wait before the next attempt of a pod that leaves its node now. It is 0 outside a crash loop.
func (r Retries) afterLeaving(a Attempt, now time.Time, uid string) time.Duration {
	excess := r.crashesAt(a, now) - maxCrashes
	if excess <= 0 {
		return 0
	}
	return attemptBackoff.Delay(excess, uid)
}

// afterGivingUp gives the wait before a service tries another cell.
func (r Retries) afterGivingUp(uid string) time.Duration {
	return attemptBackoff.Delay(r.Backoffs+1, uid)
}

// mayRunAgain reports whether a job that was interrupted has one of its further runs left.
func (r Retries) mayRunAgain(allowed int) bool { return r.Interruptions < allowed }
