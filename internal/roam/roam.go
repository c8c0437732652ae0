// Package roam leaves a NATS server that answers pings, and is cut off from the rest of its cluster.
package roam

import (
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// A Watch moves a connection to another server when its requests go unanswered. It is safe for concurrent use.
type Watch struct {
	Conn *nats.Conn
	// After is how long that must last.
	After time.Duration

	mu sync.Mutex
	// since is when the first of those requests was sent.
	since time.Time
}

// Answered notes that a request was.
func (w *Watch) Answered() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = time.Time{}
}

// Unanswered notes that a request was not.
func (w *Watch) Unanswered(sent time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case !w.Conn.IsConnected():
		w.since = time.Now()
	case w.since.IsZero():
		w.since = sent
	case time.Since(w.since) >= w.After && len(w.Conn.Servers()) > 1:
		w.since = time.Now()
		_ = w.Conn.ForceReconnect() // It fails only on a closed connection.
	}
}
