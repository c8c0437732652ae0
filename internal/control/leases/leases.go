// Package leases tells pods of their clients' renewals.
package leases

import (
	"context"
	"sync"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

const step = time.Second

// Leases has the pods that wait for a renewal. Its zero value is ready for use.
type Leases struct {
	mu      sync.Mutex
	waiting map[holder]chan struct{}
}

type holder struct {
	pod events.Key
	uid string
}

// Await counts the time in steps, so that a controller which was frozen does not hold that against a client.
// The count starts again whenever audible reports that no renewal could get through.
func (l *Leases) Await(ctx context.Context, question protocol.AwaitRenewal, audible func() bool) (protocol.Renewal, error) {
	who, renewed := holder{question.Pod, question.UID}, make(chan struct{}, 1)
	l.enter(who, renewed)
	defer l.leave(who, renewed)
	for silence := time.Duration(0); silence < question.Within; silence += step {
		if !backoff.Sleep(ctx, step) {
			return protocol.Renewal{}, ctx.Err()
		}
		if len(renewed) > 0 || !audible() {
			return protocol.Renewal{Renewed: true}, nil
		}
	}
	return protocol.Renewal{}, nil
}

// Renew does nothing if the pod is between two waits, since the next one counts from its own start.
func (l *Leases) Renew(pod events.Key, uid string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case l.waiting[holder{pod, uid}] <- struct{}{}:
	default:
	}
}

func (l *Leases) enter(who holder, renewed chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == nil {
		l.waiting = map[holder]chan struct{}{}
	}
	l.waiting[who] = renewed
}

func (l *Leases) leave(who holder, renewed chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting[who] == renewed {
		delete(l.waiting, who)
	}
}
