package keeper

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/output"
	"github.com/cellactor/cellactor/internal/workload"
)

// maxUnsent bounds one pod's statuses that wait for an agent. Each is whole, so
// the oldest can go.
const maxUnsent = 256

// An observer is the runtime's, in the keeper. It stands for whichever agent runs.
type observer struct {
	home home
	// news holds a token while there may be something unsent.
	news chan struct{}
	// announcing is held by the one watch that is served at a time.
	announcing sync.Mutex

	mu     sync.Mutex
	last   map[events.Claim]corev1.PodStatus
	unsent map[events.Claim][]corev1.PodStatus
}

func newObserver(h home) *observer {
	return &observer{
		home: h, news: make(chan struct{}, 1),
		last: map[events.Claim]corev1.PodStatus{}, unsent: map[events.Claim][]corev1.PodStatus{},
	}
}

func (o *observer) Status(claim events.Claim, status corev1.PodStatus) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.last[claim], o.unsent[claim] = status, append(o.unsent[claim], status)
	if len(o.unsent[claim]) > maxUnsent {
		o.unsent[claim] = o.unsent[claim][1:]
	}
	select {
	case o.news <- struct{}{}:
	default:
	}
}

func (o *observer) forget(claim events.Claim) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.last, claim)
	delete(o.unsent, claim)
}

// announce sends an agent what it has missed, at least each pod's last status,
// and then each new one.
func (o *observer) announce(ctx context.Context, l *line) error {
	o.announcing.Lock()
	defer o.announcing.Unlock()
	for first := true; ctx.Err() == nil; first = false {
		for claim, statuses := range o.takeUnsent(first) {
			for _, status := range statuses {
				if err := sendJSON(l, frameStatus, announcement{claim, status}); err != nil {
					return err
				}
			}
		}
		select {
		case <-o.news:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (o *observer) takeUnsent(orLast bool) map[events.Claim][]corev1.PodStatus {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := o.unsent
	o.unsent = map[events.Claim][]corev1.PodStatus{}
	for claim, status := range o.last {
		if orLast && len(taken[claim]) == 0 {
			taken[claim] = []corev1.PodStatus{status}
		}
	}
	return taken
}

// Output may hand a chunk over twice, which its offset makes harmless.
func (o *observer) Output(ctx context.Context, claim events.Claim, chunk output.Chunk) error {
	_, err := o.insist(ctx, call{Op: opOutput, Claim: claim, Chunk: chunk})
	return err
}

func (o *observer) Values(ctx context.Context, claim events.Claim, key events.Key, known uint64) (workload.Values, error) {
	a, err := o.insist(ctx, call{Op: opValues, Claim: claim, Key: key, Known: known})
	return a.Values, err
}

// insist repeats a call until an agent has answered it, or ctx ends.
func (o *observer) insist(ctx context.Context, c call) (answer, error) {
	for {
		if a, err := o.home.ask(ctx, agentEnd, c); err == nil {
			return a, nil
		}
		if !backoff.Sleep(ctx, retryAfter) {
			return answer{}, ctx.Err()
		}
	}
}
