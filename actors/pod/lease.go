package pod

import (
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// A pod with cellactor/lease deletes itself when its client has stopped renewing. Renewals are not
// in the log, so a controller that starts gives each lease its whole time again.

// lapsedGrace bounds the grace period of a pod whose client has gone, since nobody waits for its result.
const lapsedGrace int64 = 10

// lapsedWithin is when such a pod ends without its node's word, even in the middle of a save.
const lapsedWithin = 15 * time.Second

type leaseAnswered struct {
	protocol.AwaitRenewal
	renewed bool
}

func (a leaseAnswered) To() reactor.Address { return a.Pod }

// leased reports whether the lease counts now. A kept cell is there for a user who comes later.
// A pod that is being deleted may yet take long to stop and to save.
func (s State) leased() bool {
	return s.Exists() && !s.Lapsed && (s.Deletion == nil || s.Attempt.active()) && !s.kept() && s.options().Lease > 0
}

func (s State) awaitRenewal() []entity.Effect {
	if !s.leased() {
		return nil
	}
	question := protocol.AwaitRenewal{Pod: s.key(), UID: s.UID(), Within: s.options().Lease}
	effect := entity.Effect{ID: "lease/" + s.UID(), Timeout: question.Within + time.Minute}
	return []entity.Effect{entity.Asking(effect, question, func(answer protocol.Renewal, err error) reactor.Message {
		if err != nil {
			return nil
		}
		return leaseAnswered{question, answer.Renewed}
	})}
}

func (s State) leaseAnswered(c leaseAnswered, now time.Time) (events.List, error) {
	if c.renewed || c.UID != s.UID() || !s.leased() {
		return nil, nil
	}
	grace := min(lapsedGrace, *s.Pod.Spec.TerminationGracePeriodSeconds)
	facts, err := s.delete(protocol.DeletePod{Key: c.Pod, GracePeriodSeconds: &grace}, now)
	return append(events.List{events.LeaseLapsed{}}, facts...), err
}
