package pod

import (
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// expired says that a finished pod has been kept for long enough.
type expired struct {
	key events.Key
	uid string
}

func (e expired) To() reactor.Address { return e.key }

// mayExpire leaves a daemon's pod to its set, which counts on finding it.
func (s State) mayExpire() bool {
	return s.Exists() && s.Final != nil && !s.Attempt.Holds() && s.Daemon == nil
}

func (r Rules) awaitExpiry(s State) []shell.Effect {
	if r.KeepFinished == 0 || !s.mayExpire() {
		return nil
	}
	return []shell.Effect{{ID: s.effectID("expiry"), NotBefore: s.endedAt.Add(r.KeepFinished), Then: shell.OnSuccess(expired{s.key(), s.UID()})}}
}

func (s State) expire(c expired) events.List {
	if c.uid != s.UID() || !s.mayExpire() {
		return nil
	}
	return events.List{events.PodExpired{}}
}
