package pod

import (
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// expired says that a finished pod has been kept for long enough.
type expired struct {
	key events.Key
	uid string
}

func (e expired) To() reactor.Address { return e.key }

// mayExpire is false while an owner counts on finding the pod. A pod with a lease is deleted instead.
func (s State) mayExpire() bool {
	return s.Exists() && s.Final != nil && !s.Attempt.Holds() && (s.Owner == nil || s.Counted) && !s.leased()
}

// Rest implements entity.Resting: a finished pod rests until it expires.
func (r Rules) Rest(s State) (entity.Rest, bool) {
	if !s.mayExpire() {
		return entity.Rest{}, !s.Exists()
	}
	rest := entity.Rest{UID: s.UID(), Created: s.Order, Labels: s.Pod.Labels, Phase: string(s.Final.Phase)}
	if r.KeepFinished > 0 {
		rest.Until = s.EndedAt.Add(r.KeepFinished)
	}
	return rest, true
}

func (r Rules) awaitExpiry(s State) []entity.Effect {
	if r.KeepFinished == 0 || !s.mayExpire() {
		return nil
	}
	return []entity.Effect{{
		ID: s.effectID("expiry"), NotBefore: s.EndedAt.Add(r.KeepFinished), Then: entity.OnSuccess(expired{s.key(), s.UID()}),
	}}
}

func (s State) expire(c expired) events.List {
	if c.uid != s.UID() || !s.mayExpire() {
		return nil
	}
	return events.List{events.PodExpired{}}
}
