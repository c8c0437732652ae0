package files

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// bulkBytes is the size from which a request could hold a heartbeat up.
	bulkBytes = 64 << 10
	// bulkAtOnce such requests are under way on a link that answers within promptAnswer. A slower link gets one at a time.
	bulkAtOnce   = 4
	promptAnswer = time.Second
)

// A Throttle bounds what a heartbeat waits behind, over all of a connection's transfers.
type Throttle struct {
	room *semaphore.Weighted
	fast atomic.Bool
}

// NewThrottle starts by taking the link to be slow.
func NewThrottle() *Throttle { return &Throttle{room: semaphore.NewWeighted(bulkAtOnce)} }

// Admit waits for a request's turn, which lasts until done is called.
func (t *Throttle) Admit(ctx context.Context, request Request) (done func(answered bool), err error) {
	size := len(request.Data)
	if request.Op == Get {
		for _, blob := range request.Blobs {
			size += blob.Size
		}
	}
	if size < bulkBytes {
		return func(bool) {}, nil
	}
	weight := int64(bulkAtOnce)
	if t.fast.Load() {
		weight = 1
	}
	if err := t.room.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	began := time.Now()
	return func(answered bool) {
		t.fast.Store(answered && time.Since(began) < promptAnswer)
		t.room.Release(weight)
	}, nil
}
