package ec2

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// EC2's limits on one request.
const (
	maxBatch        = 500
	maxFilterValues = 200
)

// A batcher has one call under way at a time. The instances that are asked about
// meanwhile share the next, so a thousand cells need few more calls than one.
type batcher[T any] struct {
	limit int
	// call answers for each instance. One that it leaves out gets the zero answer.
	call func(ctx context.Context, ids []string) (map[string]answer[T], error)

	mu      sync.Mutex
	queue   []lookup[T]
	running bool
}

type lookup[T any] struct {
	ctx    context.Context
	id     string
	answer chan answer[T]
}

type answer[T any] struct {
	value T
	err   error
}

func (b *batcher[T]) ask(ctx context.Context, id string) (T, error) {
	q := lookup[T]{ctx, id, make(chan answer[T], 1)}
	b.mu.Lock()
	b.queue = append(b.queue, q)
	if !b.running {
		b.running = true
		go b.drain()
	}
	b.mu.Unlock()
	select {
	case a := <-q.answer:
		return a.value, a.err
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}

func (b *batcher[T]) drain() {
	for batch := b.take(); len(batch) > 0; batch = b.take() {
		ids := make([]string, len(batch))
		for i, q := range batch {
			ids[i] = q.id
		}
		slices.Sort(ids)
		// No one asker may cancel it for the others. Each request has a timeout.
		answers, err := b.call(context.WithoutCancel(batch[0].ctx), slices.Compact(ids))
		for _, q := range batch {
			a := answers[q.id]
			a.err = cmp.Or(err, a.err)
			q.answer <- a
		}
	}
}

func (b *batcher[T]) take() []lookup[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = slices.DeleteFunc(b.queue, func(q lookup[T]) bool { return q.ctx.Err() != nil })
	batch := slices.Clone(b.queue[:min(len(b.queue), b.limit)])
	b.queue, b.running = slices.Delete(b.queue, 0, len(batch)), len(batch) > 0
	return batch
}
