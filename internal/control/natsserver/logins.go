package natsserver

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

// proofWithin is how long an agent has to show that it is alive, when another wants its key.
const proofWithin = 3 * time.Second

// logins has the connections of each key, since the server asks about one only
// once. At most one of an agent's is admitted, so no order reaches two agents.
type logins struct {
	mu    sync.Mutex
	byKey map[string][]login
}

type login struct {
	connection connection
	// run is the connection's name, by which a host tells one process from another.
	run      string
	admitted bool
}

// CutOff closes every connection that there is with a key. The caller has
// seen to it that the key's next login is refused.
func (b *Bus) CutOff(key string) {
	b.logins.mu.Lock()
	all := b.logins.byKey[key]
	delete(b.logins.byKey, key)
	b.logins.mu.Unlock()
	for _, l := range all {
		b.close(l.connection)
	}
}

// HasRival reports whether another run has the key's connection, and answers on it.
// One that does not answer is cut off: a machine that loses power closes nothing.
func (b *Bus) HasRival(ctx context.Context, conn *nats.Conn, node, key, run string) bool {
	rival := b.holderOf(key)
	if !rival.admitted || rival.run == run {
		return false
	}
	probe, cancel := context.WithTimeout(context.WithoutCancel(ctx), proofWithin)
	defer cancel()
	_, err := agentrpc.Request(probe, conn, node, agentrpc.ToAgent, protocol.Inspect{Claim: events.Claim{Node: node}})
	if err != nil && fault.ClassOf(err) == fault.Unreachable {
		b.close(rival.connection)
		b.forget(key, rival.connection)
		return false
	}
	// Otherwise the asker may have got in meanwhile, and answered itself.
	return b.holderOf(key) == rival
}

func (b *Bus) hasClosed(l login) bool { return b.isClosed(l.connection) }

// holderOf is zero if the key has no connection.
func (b *Bus) holderOf(key string) login {
	b.logins.mu.Lock()
	defer b.logins.mu.Unlock()
	for _, l := range b.logins.byKey[key] {
		if l.admitted && !b.hasClosed(l) {
			return l
		}
	}
	return login{}
}

// noteLogin comes before the decision, so that no CutOff can fall between the two.
func (b *Bus) noteLogin(key string, l login) {
	b.logins.mu.Lock()
	defer b.logins.mu.Unlock()
	b.logins.byKey[key] = append(slices.DeleteFunc(b.logins.byKey[key], b.hasClosed), l)
}

// seatLogin makes a login the key's one. It replaces a connection that its own run has
// abandoned, but never another run's, or two copies of a host would take turns.
func (b *Bus) seatLogin(key string, l login) error {
	b.logins.mu.Lock()
	defer b.logins.mu.Unlock()
	all := b.logins.byKey[key]
	at := slices.IndexFunc(all, l.isOn)
	if at < 0 {
		return errors.New("the connection has been closed")
	}
	for i, old := range all {
		switch {
		case i == at || !old.admitted || b.hasClosed(old):
		case old.run != l.run || old.connection.server == l.connection.server && old.connection.id > l.connection.id:
			return errors.New("the key has another connection")
		default:
			b.close(old.connection)
		}
		all[i].admitted = false
	}
	all[at].admitted = true
	return nil
}

func (l login) isOn(other login) bool { return l.connection == other.connection }

// adopt notes a connection that another controller has admitted. If this one has
// admitted a later of that agent meanwhile, the earlier is closed.
func (b *Bus) adopt(key string, l login) {
	b.logins.mu.Lock()
	defer b.logins.mu.Unlock()
	switch all := b.logins.byKey[key]; {
	case slices.ContainsFunc(all, l.isOn):
	case l.admitted && slices.ContainsFunc(all, func(other login) bool { return other.admitted }):
		b.close(l.connection)
	default:
		b.logins.byKey[key] = append(all, l)
	}
}

func (b *Bus) forget(key string, c connection) {
	b.logins.mu.Lock()
	defer b.logins.mu.Unlock()
	rest := slices.DeleteFunc(b.logins.byKey[key], login{connection: c}.isOn)
	b.logins.byKey[key] = rest
	if len(rest) == 0 {
		delete(b.logins.byKey, key)
	}
}
