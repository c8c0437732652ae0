// Package roam leaves a NATS server that answers pings, and is cut off from the rest of its cluster.
package roam

import (
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// RollCall is answered by each server that the asker's own can reach, with figures of the asker's account.
const RollCall = "$SYS.REQ.ACCOUNT.PING.STATZ"

const (
	// rollEvery is also the silence before the first roll call.
	rollEvery  = time.Second
	rollWithin = 700 * time.Millisecond
	// Patient outlasts an election, during which a move could only lead to the server that is cut off.
	Patient = 12 * time.Second
)

// A Watch moves a connection to another server when its requests go unanswered. It is safe for concurrent use.
type Watch struct {
	Conn *nats.Conn
	// After is how long that must last.
	After time.Duration
	// CallsRoll has it move sooner if its server is alone. The connection must be allowed RollCall.
	CallsRoll bool

	mu sync.Mutex
	// since is when the first of those requests was sent.
	since, calledAt time.Time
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
	if w.since.IsZero() {
		w.since = sent
	}
	switch silence := time.Since(w.since); {
	case !w.Conn.IsConnected():
		w.since = time.Now()
	case len(w.Conn.Servers()) == 1:
	case silence >= w.After:
		w.move()
	case w.CallsRoll && silence >= rollEvery && time.Since(w.calledAt) >= rollEvery:
		w.calledAt = time.Now()
		go w.moveIfAlone(w.Conn.ConnectedServerId())
	}
}

func (w *Watch) move() {
	w.since = time.Now()
	_ = w.Conn.ForceReconnect() // It fails only on a closed connection.
}

func (w *Watch) moveIfAlone(server string) {
	alone := !hasCompany(w.Conn)
	w.mu.Lock()
	defer w.mu.Unlock()
	if alone && !w.since.IsZero() && w.Conn.ConnectedServerId() == server {
		w.move()
	}
}

// hasCompany reports whether the connection's server and one more answer, which of three is most.
func hasCompany(conn *nats.Conn) bool {
	answers, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return false
	}
	defer answers.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	deadline := time.Now().Add(rollWithin)
	err = conn.PublishRequest(RollCall, answers.Subject, []byte(`{"include_unused":true}`))
	for heard := 0; heard < 2 && err == nil; heard++ {
		_, err = answers.NextMsg(time.Until(deadline))
	}
	return err == nil
}
