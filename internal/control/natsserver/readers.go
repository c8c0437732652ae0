package natsserver

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

const (
	// maxConsumers is one user's. The servers have no limit, so that no user can take the controller's.
	maxConsumers = 4096
	recountAfter = 5 * time.Second
)

// readers are the consumers that one user may still have, oldest first. Nothing tells when one expires.
type readers struct {
	mu        sync.Mutex
	names     []string
	fullUntil time.Time
}

// makeRoom asks about consumers only at the limit, and only until one turns out to be gone.
func (r *readers) makeRoom(isGone func(name string) bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.names) >= maxConsumers && time.Now().Before(r.fullUntil) {
		return false
	}
	for left := len(r.names); len(r.names) >= maxConsumers; left-- {
		if left == 0 {
			r.fullUntil = time.Now().Add(recountAfter)
			return false
		}
		oldest := r.names[0]
		r.names = r.names[1:]
		if !isGone(oldest) {
			r.names = append(r.names, oldest)
		}
	}
	return true
}

func (r *readers) add(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.names = append(r.names, name)
}

func (g *guard) readersOf(user events.User) *readers {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.readers[user.Name] == nil {
		g.readers[user.Name] = &readers{}
	}
	return g.readers[user.Name]
}

func (g *guard) createConsumer(user events.User, call string, body []byte) ([]byte, error) {
	own := g.readersOf(user)
	if !own.makeRoom(g.isGone) {
		return nil, commands.Refuse(commands.Unavailable, "%s has %d consumers; try again", user.Name, maxConsumers)
	}
	answer, err := g.ask(call, body)
	var made server.JSApiConsumerCreateResponse
	if err == nil && json.Unmarshal(answer, &made) == nil && made.ConsumerInfo != nil {
		own.add(made.Stream + "." + made.Name)
	}
	return answer, err
}

// isGone says yes in doubt, so that an outage is not waited out for each consumer.
func (g *guard) isGone(name string) bool {
	var info server.JSApiConsumerInfoResponse
	answer, err := g.ask("CONSUMER.INFO."+name, nil)
	return err != nil || json.Unmarshal(answer, &info) != nil || info.ConsumerInfo == nil
}
