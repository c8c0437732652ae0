package bus

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/wire"
)

// proofWithin is how long an agent has to show that it is alive, when another wants its key.
const proofWithin = 3 * time.Second

// logins has the connections of each agent's key, since the server asks about a
// key only once. At most one of a key's is admitted, so no order reaches two agents.
type logins struct {
	mu    sync.Mutex
	byKey map[string][]login
}

type login struct {
	connection uint64
	// run is the connection's name, by which a host tells one process from another.
	run      string
	admitted bool
}

// CutOff closes every connection that an agent has with a key. The caller has
// seen to it that the key's next login is refused.
func (b *Bus) CutOff(key string) {
	b.logins.mu.Lock()
	all := b.logins.byKey[key]
	delete(b.logins.byKey, key)
	b.logins.mu.Unlock()
	for _, l := range all {
		b.disconnect(l.connection)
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
	_, err := wire.Request(probe, conn, node, wire.ToAgent, protocol.Inspect{Claim: events.Claim{Node: node}})
	if err != nil && fault.ClassOf(err) == fault.Unreachable {
		b.disconnect(rival.connection)
		return false
	}
	// Otherwise the asker may have got in meanwhile, and answered itself.
	return b.holderOf(key) == rival
}

func (b *Bus) disconnect(connections ...uint64) {
	for _, id := range connections {
		_ = b.server.DisconnectClientByID(id) // It may have closed already.
	}
}

func (b *Bus) isClosed(l login) bool { return b.server.GetClient(l.connection) == nil }

// holderOf is zero if the key has no connection.
func (b *Bus) holderOf(key string) login {
	b.logins.mu.Lock()
	defer b.logins.mu.Unlock()
	for _, l := range b.logins.byKey[key] {
		if l.admitted && !b.isClosed(l) {
			return l
		}
	}
	return login{}
}

// noteLogin comes before the decision, so that no CutOff can fall between the two.
func (b *Bus) noteLogin(key string, l login) {
	b.logins.mu.Lock()
	defer b.logins.mu.Unlock()
	b.logins.byKey[key] = append(slices.DeleteFunc(b.logins.byKey[key], b.isClosed), l)
}

// seatLogin makes a login the key's one. It replaces a connection that its own run has
// abandoned, but never another run's, or two copies of a host would take turns.
func (b *Bus) seatLogin(key string, l login) error {
	b.logins.mu.Lock()
	defer b.logins.mu.Unlock()
	all := b.logins.byKey[key]
	at := slices.Index(all, l)
	if at < 0 {
		return errors.New("the connection has been closed")
	}
	for i, old := range all {
		switch {
		case !old.admitted || b.isClosed(old):
		case old.run != l.run || old.connection > l.connection:
			return errors.New("the key has another connection")
		default:
			b.disconnect(old.connection)
		}
		all[i].admitted = false
	}
	all[at].admitted = true
	return nil
}

func (b *Bus) forgetLogin(key string, l login) {
	b.logins.mu.Lock()
	defer b.logins.mu.Unlock()
	rest := slices.DeleteFunc(b.logins.byKey[key], func(other login) bool { return other == l })
	if b.logins.byKey[key] = rest; len(rest) == 0 {
		delete(b.logins.byKey, key)
	}
}
