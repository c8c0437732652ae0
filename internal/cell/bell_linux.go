package cell

import "sync"

// A bell wakes all who wait for it. The zero bell is ready for use.
type bell struct {
	mu   sync.Mutex
	next chan struct{}
}

// rung is closed by the next ring. Take it before looking at what may change.
func (b *bell) rung() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}
