package bus

import (
	"slices"
	"sync"
)

// logins has the connections of each agent's key, since the server asks about a
// key only once.
type logins struct {
	mu          sync.Mutex
	connections map[string][]uint64
}

// CutOff closes every connection that an agent has with a key. The caller has
// seen to it that the key's next login is refused.
func (b *Bus) CutOff(key string) {
	b.logins.mu.Lock()
	connections := b.logins.connections[key]
	delete(b.logins.connections, key)
	b.logins.mu.Unlock()
	b.disconnect(connections...)
}

func (b *Bus) disconnect(connections ...uint64) {
	for _, id := range connections {
		_ = b.server.DisconnectClientByID(id) // It may have closed already.
	}
}

// noteLogin comes before the decision, so that no CutOff can fall between the two.
func (b *Bus) noteLogin(key string, connection uint64) {
	b.logins.mu.Lock()
	defer b.logins.mu.Unlock()
	open := slices.DeleteFunc(b.logins.connections[key], func(id uint64) bool { return b.server.GetClient(id) == nil })
	b.logins.connections[key] = append(open, connection)
}

func (b *Bus) forgetLogin(key string, connection uint64) {
	b.logins.mu.Lock()
	defer b.logins.mu.Unlock()
	rest := slices.DeleteFunc(b.logins.connections[key], func(id uint64) bool { return id == connection })
	if b.logins.connections[key] = rest; len(rest) == 0 {
		delete(b.logins.connections, key)
	}
}
