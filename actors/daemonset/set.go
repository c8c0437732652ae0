package daemonset

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cellactor/cellactor/internal/placement"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
)

// countEvery bounds how often a set's status is written while it keeps changing.
const countEvery = 250 * time.Millisecond

// A set is a DaemonSet as the keeper knows it. Its summary is empty while only
// its pods have been heard of.
type set struct {
	protocol.DaemonSetSummary
	template *corev1.Pod
	daemon   placement.Daemon

	// spots has one for each node that has its pod, or should.
	spots map[string]*spot
	// total is the sum of their tallies.
	total tally
	// outdated are the spots whose pods serve and wait for their turn to be
	// replaced. One that has since ceased to be so is passed over.
	outdated  []*spot
	reporting bool
}

// A tally is what spots add to their set's status.
type tally struct{ desired, current, ready, available, updated, misscheduled int32 }

func (t tally) plus(sign int32, other tally) tally {
	return tally{
		t.desired + sign*other.desired, t.current + sign*other.current, t.ready + sign*other.ready,
		t.available + sign*other.available, t.updated + sign*other.updated, t.misscheduled + sign*other.misscheduled,
	}
}

func (s *set) wanted() bool { return s.DaemonSet != nil && !s.Deleting && !s.Quarantined }

func (s *set) spotOn(node string) *spot {
	if s.spots[node] == nil {
		s.spots[node] = &spot{set: s, node: node}
	}
	return s.spots[node]
}

// roll replaces as many pods that serve as maxUnavailable has room for.
func (k *keeper) roll(s *set) {
	for len(s.outdated) > 0 && s.wanted() && s.total.desired-s.total.available < s.maxUnavailable() {
		next := s.outdated[0]
		s.outdated, next.queued = s.outdated[1:], false
		if next.tally.available > 0 && next.outdated() {
			k.remove(next)
			k.tend(next)
		}
	}
}

func (s *set) maxUnavailable() int32 {
	rolling := s.DaemonSet.Spec.UpdateStrategy.RollingUpdate
	if rolling == nil {
		return 0
	}
	limit, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, int(s.total.desired), true) // Admission has refused a bad one.
	return int32(max(limit, 1))
}

// reportSoon lets the changes of a moment share one commit.
func (k *keeper) reportSoon(s *set) {
	if s.reporting || s.DaemonSet == nil || s.Deleted || s.Quarantined {
		return
	}
	s.reporting = true
	k.env.After(countEvery, func() {
		message := s.report()
		if message == nil {
			s.reporting = false
			return
		}
		k.env.Call(reactor.Call{Message: message}, func(reactor.Result, error) {
			s.reporting = false
			k.reportSoon(s)
		})
	})
}

// report is nil if the log is up to date.
func (s *set) report() reactor.Message {
	t, about := s.total, about{s.Key, s.Applied}
	status := appsv1.DaemonSetStatus{
		ObservedGeneration: s.DaemonSet.Generation, DesiredNumberScheduled: t.desired, CurrentNumberScheduled: t.current, NumberMisscheduled: t.misscheduled,
		NumberReady: t.ready, NumberAvailable: t.available, NumberUnavailable: t.desired - t.available, UpdatedNumberScheduled: t.updated,
	}
	switch {
	case s.Deleting && !s.Deleted && len(s.spots) == 0:
		return emptied{about}
	case s.wanted() && !equality.Semantic.DeepEqual(status, s.Status):
		return counted{about, status}
	}
	return nil
}
