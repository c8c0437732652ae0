package pod

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/kube/placement"
)

// How a pod leaves a node that is well, and wants it gone.

func (s State) vacate(c protocol.Vacate, now time.Time) (entity.Decision, error) {
	decision := entity.Decision{UID: s.UID()}
	var err error
	decision.Events, err = s.during(c.Claim, func() events.List {
		why, later := s.reasonToLeave(c, now)
		switch {
		case s.stopping() != nil:
		case why == "":
			decision.Withhold = later
		case s.kept():
			return endKeep(why)
		case !s.Attempt.Authorized:
			return s.moveOn(reasonEvicted, why, now)
		default:
			return events.List{events.EvictionRequested{Message: why, GracePeriodSeconds: *s.Pod.Spec.TerminationGracePeriodSeconds}}
		}
		return nil
	})
	return decision, err
}

// reasonToLeave says why the pod must leave its node now, and is empty if it may stay. In that case, later says
// whether a toleration will run out. A drain that is not forced lets a Never pod finish.
func (s State) reasonToLeave(c protocol.Vacate, now time.Time) (why string, later bool) {
	if c.Cordon.Drain && (c.Cordon.Force || !s.mayHaveRunOnce()) {
		return s.Attempt.node() + " is being drained", false
	}
	for _, taint := range c.Taints {
		tolerated, seconds := placement.Tolerance(s.Pod.Spec.Tolerations, taint)
		if tolerated && seconds == nil {
			continue
		}
		since := cmp.Or(s.Attempt.BoundAt, now)
		if taint.TimeAdded != nil && taint.TimeAdded.After(since) {
			since = taint.TimeAdded.Time
		}
		if !tolerated || now.Sub(since).Seconds() >= float64(*seconds) {
			return fmt.Sprintf("%s has the taint %s", s.Attempt.node(), taint.ToString()), false
		}
		later = true
	}
	return "", later
}

// stopping gives the deletion or eviction for which the containers are being stopped, or nil.
func (s State) stopping() *Deletion {
	if s.Deletion == nil && s.Attempt.Eviction != nil {
		return &s.Attempt.Eviction.Deletion
	}
	return s.Deletion
}

func (s State) stopped(c stopped, now time.Time) events.List {
	if s.Deletion == nil {
		return s.evicted(now)
	}
	return s.fail(reasonDeleted, c.how)
}

func (s State) evicted(now time.Time) events.List {
	if s.mayHaveRunOnce() {
		return s.fail(reasonEvicted, s.Attempt.Eviction.Message+", and a pod with restartPolicy Never is not run twice")
	}
	return s.moveOn(reasonEvicted, s.Attempt.Eviction.Message, now)
}
