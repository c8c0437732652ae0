// Package bell lets goroutines wait for a change, or for the end of a context.
package bell

import (
	"context"
	"sync"
)

// A Bell wakes all who wait for it. The zero Bell is ready for use.
type Bell struct {
	mu   sync.Mutex
	next chan struct{}
}

// Rung is closed by the next Ring. Take it before looking at what may change.
func (b *Bell) Rung() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Ring never blocks.
func (b *Bell) Ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// Until asks holds at once and after each Ring. It returns when the answer is true, and fails if ctx ends first.
func (b *Bell) Until(ctx context.Context, holds func() bool) error {
	for rung := b.Rung(); !holds(); rung = b.Rung() {
		select {
		case <-rung:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
