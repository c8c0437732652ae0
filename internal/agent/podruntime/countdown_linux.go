package podruntime

import (
	"context"
	"sync"
	"time"
)

// A countdown is a grace period. Once it has begun, its end can only come closer.
type countdown struct {
	// idle ends when the countdown begins, and lasting when it runs out.
	idle, lasting context.Context
	begin, runOut context.CancelFunc

	mu    sync.Mutex
	end   time.Time
	timer *time.Timer
}

func newCountdown() *countdown {
	c := &countdown{}
	c.idle, c.begin = context.WithCancel(context.Background())
	c.lasting, c.runOut = context.WithCancel(context.Background())
	return c
}

func (c *countdown) start(grace time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	end := time.Now().Add(grace)
	if c.timer == nil {
		c.end, c.timer = end, time.AfterFunc(grace, c.runOut)
	} else if end.Before(c.end) {
		c.end = end
		c.timer.Reset(grace)
	}
	if grace <= 0 {
		c.runOut()
	}
	c.begin()
}

// sleep reports whether ctx still lasts afterwards. wake may be nil.
func sleep(ctx context.Context, duration time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(duration):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// both gives a context that ends with either.
func both(a, b context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(a)
	if b.Err() != nil {
		cancel()
	}
	release := context.AfterFunc(b, cancel)
	return ctx, func() {
		release()
		cancel()
	}
}
