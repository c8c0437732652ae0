// Package uplink runs agents as actors on a NATS connection: one in a real cell,
// and many where the cells are fake.
package uplink

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/hub"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/output"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/roam"
	"github.com/cellactor/cellactor/internal/wire"
	"github.com/cellactor/cellactor/internal/workload"
)

const (
	outputTimeout = 10 * time.Second
	// roamAfter outlasts a takeover, after which all agents would otherwise log in at once.
	roamAfter = 5 * time.Second
)

// An Uplink connects agents to the controller. It is the workload.Observer of
// their runtimes.
type Uplink struct {
	conn    *nats.Conn
	system  *actors.System
	witness witness
	watch   roam.Watch

	mu    sync.Mutex
	cells map[string]*cell
	// connected ends when the connection is next lost.
	connected  context.Context
	disconnect context.CancelFunc
}

type cell struct {
	config agent.Config
	// hub is nil for a fake cell.
	hub *hub.Hub
	// statuses has each pod's last, for a real cell's agent that is restarted.
	statuses []agent.StatusChanged
	heard    time.Time
}

// New makes an uplink with no agents. The connection's inbox prefix must be one
// that the controller answers: wire.Inbox or wire.SharedInbox.
func New(conn *nats.Conn, log *slog.Logger) *Uplink {
	u := &Uplink{conn: conn, watch: roam.Watch{Conn: conn, After: roamAfter}, cells: map[string]*cell{}}
	u.connected, u.disconnect = context.WithCancel(context.Background())
	conn.SetDisconnectErrHandler(u.onDisconnect)
	u.system = actors.New(actors.Config{Kinds: []events.Kind{protocol.KindAgent}, New: u.newAgent, Outside: u.carry, Log: log})
	return u
}

// Add starts a real cell's agent. It listens before it sends its first heartbeat.
func (u *Uplink) Add(config agent.Config) error {
	if err := u.listen(config.Node); err != nil {
		return err
	}
	u.enter(config)
	u.system.Spawn(protocol.Agent(config.Node))
	return nil
}

// listen takes a wildcard for the node too.
func (u *Uplink) listen(node string) error {
	_, err := u.conn.Subscribe(wire.Subject(node, wire.ToAgent, "*"), func(msg *nats.Msg) {
		if c := u.cell(wire.NodeOf(msg.Subject)); c != nil {
			u.onMessage(c, msg)
		}
	})
	if err != nil {
		return fmt.Errorf("listen for the controller: %w", err)
	}
	return nil
}

func (u *Uplink) enter(config agent.Config) {
	c := &cell{config: config}
	if access, has := config.Runtime.(workload.Access); has {
		c.hub = hub.New(access)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.cells[config.Node] = c
}

func (u *Uplink) cell(node string) *cell {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.cells[node]
}

// Remove stops a cell's agent.
func (u *Uplink) Remove(node string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.cells[node] != nil {
		delete(u.cells, node)
		u.system.Dismiss(protocol.Agent(node))
	}
}

// Notify passes the cloud's notice to a cell's agent, and does not block.
func (u *Uplink) Notify(notice agent.Notice) { u.system.Tell(notice.To(), notice) }

// Heard is when the controller last accepted a heartbeat of the node's, if it has
// since Add.
func (u *Uplink) Heard(node string) time.Time {
	u.mu.Lock()
	defer u.mu.Unlock()
	if c := u.cells[node]; c != nil {
		return c.heard
	}
	return time.Time{}
}

func (u *Uplink) noteHeard(node string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if c := u.cells[node]; c != nil {
		c.heard = time.Now()
	}
}

// Stop stops every agent, and leaves the connection open.
func (u *Uplink) Stop() { u.system.Stop() }

func (u *Uplink) newAgent(address reactor.Address, env reactor.Env) reactor.Reactor {
	u.mu.Lock()
	defer u.mu.Unlock()
	c := u.cells[address.Name]
	if c == nil {
		return removed{env}
	}
	if env.Crashes() > 0 {
		for _, change := range c.statuses {
			env.Tell(address, change)
		}
	}
	return agent.New(env, c.config)
}

// removed stands in for an agent whose cell went while a message was on its way.
type removed struct{ env reactor.Env }

func (r removed) Start()                  { r.env.Retire() }
func (r removed) Receive(reactor.Request) { r.env.Retire() }

func (u *Uplink) carry(ctx context.Context, request reactor.Request) (reactor.Result, error) {
	node := request.From.Name
	if request.Message.To() != agent.RuntimeAddress {
		return nil, u.whileConnected(ctx, func(ctx context.Context) error {
			if beat, isBeat := request.Message.(protocol.Heartbeat); isBeat {
				return u.beat(ctx, beat)
			}
			_, err := wire.Request(ctx, u.conn, node, wire.FromAgent, request.Message)
			return err
		})
	}
	c := u.cell(node)
	if c == nil {
		return nil, fault.New(fault.Cell, "the cell is gone")
	}
	return nil, agent.ServeRuntime(ctx, c.config.Runtime, request.Message)
}

// Status implements workload.Observer.
func (u *Uplink) Status(claim events.Claim, status corev1.PodStatus) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if c := u.cells[claim.Node]; c != nil {
		change := agent.StatusChanged{Claim: claim, Status: status}
		if !c.config.Dozes {
			c.statuses = append(slices.DeleteFunc(c.statuses, func(old agent.StatusChanged) bool { return old.Claim.Slot == claim.Slot }), change)
		}
		u.system.Tell(change.To(), change)
	}
}

// Output implements workload.Observer.
func (u *Uplink) Output(ctx context.Context, claim events.Claim, chunk output.Chunk) error {
	return u.insist(ctx, claim.Node, outputTimeout, func(ctx context.Context) error {
		_, err := wire.Request(ctx, u.conn, claim.Node, wire.FromAgent, wire.Output{Claim: claim, Chunk: chunk})
		return err
	})
}

// Values implements workload.Observer. It goes past the actors, whose mailboxes
// must never hold a secret.
func (u *Uplink) Values(ctx context.Context, claim events.Claim, key events.Key, known uint64) (workload.Values, error) {
	request := wire.Fetch{Claim: claim, Kind: key.Kind, Name: key.Name, Known: known}
	for {
		var values workload.Values
		err := u.insist(ctx, claim.Node, 2*wire.FetchHeldFor, func(ctx context.Context) (err error) {
			values, err = wire.RequestValues(ctx, u.conn, request)
			return err
		})
		if err != nil || values.Revision != known {
			return values, err
		}
	}
}

// insist repeats a request until it succeeds, or ctx ends.
func (u *Uplink) insist(ctx context.Context, node string, timeout time.Duration, request func(context.Context) error) error {
	for try := 1; ; try++ {
		once, cancel := context.WithTimeout(ctx, timeout)
		err := u.whileConnected(once, request)
		if cancel(); err == nil {
			return nil
		}
		if !backoff.Sleep(ctx, backoff.Quick.Delay(try, node)) {
			return ctx.Err()
		}
	}
}

// whileConnected ends a request as soon as the connection is lost, since its
// answer is lost too.
func (u *Uplink) whileConnected(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	u.mu.Lock()
	defer context.AfterFunc(u.connected, cancel)()
	u.mu.Unlock()
	return request(ctx)
}

func (u *Uplink) onDisconnect(*nats.Conn, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.disconnect()
	u.connected, u.disconnect = context.WithCancel(context.Background())
}
