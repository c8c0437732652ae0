package podruntime

import (
	"context"
	"reflect"
	"sync"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/spool"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/workload"
)

// maxWaitingReports bounds the statuses that an outage can hold up. Each is
// whole, so the oldest can go.
const maxWaitingReports = 256

// A report is a status that must not overtake some output.
type report struct {
	status workload.Status
	// after has, by container, the end of the last run that status shows as ended.
	after map[string]spool.Position
}

// A reporter hands one pod's output and statuses to the observer, at the
// observer's pace, so that the pod's life goes on at its own.
type reporter struct {
	observer workload.Observer
	claim    events.Claim

	life      context.Context
	cancel    context.CancelFunc
	shippers  sync.WaitGroup
	published chan struct{}

	mu      sync.Mutex
	spools  map[string]*spool.Spool
	waiting chan report
	last    workload.Status
	closed  bool
}

func startReporter(observer workload.Observer, claim events.Claim) *reporter {
	ctx, cancel := context.WithCancel(context.Background())
	r := &reporter{
		observer: observer, claim: claim, spools: map[string]*spool.Spool{}, life: ctx, cancel: cancel,
		published: make(chan struct{}), waiting: make(chan report, maxWaitingReports),
	}
	go r.publish(ctx)
	return r
}

// ship hands over a container's output. It must come before finish.
func (r *reporter) ship(name string, s *spool.Spool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spools[name] = s
	r.shippers.Go(func() {
		s.Ship(r.life, func(chunk output.Chunk) error {
			chunk.Container, chunk.Run.Attempt = name, r.claim.Attempt
			return r.observer.Output(r.life, r.claim, chunk)
		})
	})
}

func (r *reporter) spool(name string) *spool.Spool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.spools[name]
}

// add never blocks.
func (r *reporter) add(next report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A pull waits for the next report, since each one is a commit.
	r.last.Pulls = next.status.Pulls
	if r.closed || reflect.DeepEqual(next.status, r.last) {
		return
	}
	r.last = next.status
	if len(r.waiting) == maxWaitingReports {
		select {
		case <-r.waiting:
		default:
		}
	}
	r.waiting <- next
}

func (r *reporter) publish(ctx context.Context) {
	defer close(r.published)
	for next := range r.waiting {
		for name, position := range next.after {
			if r.spool(name).Shipped(ctx, position) != nil {
				return
			}
		}
		r.observer.Status(r.claim, workload.Status{PodStatus: *next.status.DeepCopy(), Notes: next.status.Notes})
	}
}

// finish hands over what is left while ctx lasts. The last report must show
// every run as ended. It is safe to repeat.
func (r *reporter) finish(ctx context.Context) (err error) {
	r.mu.Lock()
	if !r.closed {
		r.closed = true
		close(r.waiting)
	}
	r.mu.Unlock()
	select {
	case <-r.published:
	case <-ctx.Done():
		err = ctx.Err()
	}
	r.cancel()
	<-r.published
	r.shippers.Wait()
	for _, s := range r.spools {
		s.Close()
	}
	return err
}
