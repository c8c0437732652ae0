package virtualkubelet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/cellactor/cellactor/client"
)

const (
	// turns bounds the keys that are worked on at once.
	turns                 = 16
	firstRetry, lastRetry = 5 * time.Millisecond, 5 * time.Second
)

// A queue works on each key by itself, and again after an error.
type queue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
	log   *slog.Logger
	turns chan struct{}
}

// A job gives up its turn with yield before a call that may hold it for long.
type job[K comparable] func(ctx context.Context, key K, yield func()) error

func newQueue[K comparable](ctx context.Context, log *slog.Logger) *queue[K] {
	keys := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[K](firstRetry, lastRetry))
	context.AfterFunc(ctx, keys.ShutDown)
	return &queue[K]{keys, log, make(chan struct{}, turns)}
}

func (q *queue[K]) run(ctx context.Context, do job[K]) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	for {
		q.turns <- struct{}{}
		key, over := q.Get()
		if over || ctx.Err() != nil {
			return
		}
		jobs.Go(func() { q.work(ctx, key, do) })
	}
}

func (q *queue[K]) work(ctx context.Context, key K, do job[K]) {
	yield := sync.OnceFunc(func() { <-q.turns })
	defer yield()
	defer q.Done(key)
	limited, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	err := do(limited, key, yield)
	if err == nil {
		q.Forget(key)
		return
	}
	// The first failures are usually a stale cache. An absent controller is logged once, by the node.
	const quietTries = 8
	tries := q.NumRequeues(key)
	if tries >= quietTries && tries%quietTries == 0 && ctx.Err() == nil && !errors.Is(err, client.ErrNoController) {
		q.log.Warn("still trying", "for", fmt.Sprint(key), "tries", tries, "error", err)
	}
	q.AddRateLimited(key)
}
