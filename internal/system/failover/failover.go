// Package failover leaves a NATS server that answers pings, and is cut off from the rest of its cluster.
package failover

import (
	"cmp"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// PeerCheck is answered by each server that the asker's own can reach, with figures of the asker's account.
const PeerCheck = "$SYS.REQ.ACCOUNT.PING.STATZ"

const (
	// checkEvery is also the silence before the first peer check.
	checkEvery  = time.Second
	checkWithin = 700 * time.Millisecond
	// ElectionTimeout outlasts an election, during which a move could only lead to the server that is cut off.
	ElectionTimeout = 12 * time.Second
)

// A Watch moves a connection to another server when its requests go unanswered. It is safe for concurrent use.
type Watch struct {
	Conn *nats.Conn
	// After is how long that must last.
	After time.Duration
	// ChecksPeers has it move sooner if its server is alone. The connection must be allowed PeerCheck.
	ChecksPeers bool

	mu sync.Mutex
	// since is when the first of those requests was sent.
	since, checkedAt time.Time
}

// Answered notes that a request was answered.
func (w *Watch) Answered() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = time.Time{}
}

// Unanswered notes that a request got no answer.
func (w *Watch) Unanswered(sent time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = cmp.Or(w.since, sent)
	switch silence := time.Since(w.since); {
	case !w.Conn.IsConnected():
		w.since = time.Now()
	case len(w.Conn.Servers()) == 1:
	case silence >= w.After:
		w.move()
	case w.ChecksPeers && silence >= checkEvery && time.Since(w.checkedAt) >= checkEvery:
		w.checkedAt = time.Now()
		go w.moveIfAlone(w.Conn.ConnectedServerId())
	}
}

func (w *Watch) move() {
	w.since = time.Now()
	_ = w.Conn.ForceReconnect() // It fails only on a closed connection.
}

func (w *Watch) moveIfAlone(server string) {
	alone := !hasPeer(w.Conn)
	w.mu.Lock()
	defer w.mu.Unlock()
	if alone && !w.since.IsZero() && w.Conn.ConnectedServerId() == server {
		w.move()
	}
}

// hasPeer reports whether the connection's server and one more answer, which is a majority of three.
func hasPeer(conn *nats.Conn) bool {
	answers, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return false
	}
	defer answers.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	deadline := time.Now().Add(checkWithin)
	err = conn.PublishRequest(PeerCheck, answers.Subject, []byte(`{"include_unused":true}`))
	for heard := 0; heard < 2 && err == nil; heard++ {
		_, err = answers.NextMsg(time.Until(deadline))
	}
	return err == nil
}
