package recovery

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

// Shadow is for a standby. It follows the log as well as it can, and CatchUp reads what it has missed.
// mayHaveCells goes into its marks: without those, a standby would act on a log that the active controller has refused.
// stop does not wait for the consumer, which takes seconds to give up on a lost server.
func (h *History) Shadow(ctx context.Context, mayHaveCells bool) (stop func()) {
	var latest atomic.Pointer[mark]
	note := func() {
		seen := h.markAt(h.reading.Last)
		seen.Standby = mayHaveCells
		latest.Store(&seen)
	}
	note()
	stopMarking := func() {}
	if h.damage(h.seen) == "" {
		stopMarking = h.keepMarking(func() uint64 { return latest.Load().Seq }, func() mark { return *latest.Load() })
	}
	following, cancel := context.WithCancel(ctx)
	var taking sync.Mutex
	visit := func(record events.Record) error {
		taking.Lock()
		defer taking.Unlock()
		if following.Err() != nil {
			return following.Err()
		}
		defer note()
		return h.takeIn(ctx, record)
	}
	go func() {
		for pause := time.Duration(0); backoff.Sleep(following, pause); pause = time.Second {
			_ = h.events.Follow(following, latest.Load().Seq, visit)
		}
	}()
	return func() {
		taking.Lock()
		cancel()
		taking.Unlock()
		stopMarking()
	}
}

// Follow tells each entity, until life ends, of the commits that it did not make itself. It returns at once.
func (h *History) Follow(life context.Context, system *actors.System) {
	h.followed.Store(h.reading.Last)
	visit := func(record events.Record) error {
		if h.registry.IsNews(record) {
			system.Tell(record.Key, entity.Stored{Key: record.Key, Seq: record.Seq})
		}
		h.followed.Store(record.Seq)
		return nil
	}
	go func() {
		for life.Err() == nil {
			ctx, end := context.WithCancel(life)
			h.endConsumer.Store(&end)
			err := h.events.Follow(ctx, h.followed.Load(), visit)
			if ctx.Err() == nil && backoff.Sleep(life, time.Second) {
				h.Log.Warn("following the log failed, and starts again", "error", err)
			}
			end()
		}
	}()
}

// FollowAfresh has Follow make a new consumer, since the old one does not outlive a reopening of the store.
func (h *History) FollowAfresh() {
	if end := h.endConsumer.Load(); end != nil {
		(*end)()
	}
}
