package uplink

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/wire"
)

// nodesInAPulse keeps one well within a message.
const nodesInAPulse = 5000

// Shared is the uplink of many fake cells. They have one subscription between them, and
// their heartbeats go in batches. Its connection's inbox prefix must be wire.SharedInbox.
type Shared struct {
	*Uplink
	// open waits for the first cell, so that a standby takes no messages.
	open func() error
	stop context.CancelFunc
}

// NewShared makes one with no agents.
func NewShared(conn *nats.Conn, heartbeat time.Duration, log *slog.Logger) *Shared {
	life, stop := context.WithCancel(context.Background())
	s := &Shared{Uplink: New(conn, log), stop: stop}
	s.open = sync.OnceValue(func() error {
		go s.keepPulsing(life, heartbeat)
		return s.listen("*")
	})
	return s
}

// Add starts a cell's agent.
func (s *Shared) Add(config agent.Config) error {
	err := s.Adopt(config)
	s.system.Spawn(protocol.Agent(config.Node))
	return err
}

// Adopt is Add for a cell that the controller knows. Its agent starts when it has something to do.
func (s *Shared) Adopt(config agent.Config) error {
	config.Dozes = true
	s.enter(config)
	return s.open()
}

// Stop stops every agent, and leaves the connection open.
func (s *Shared) Stop() {
	s.stop()
	s.Uplink.Stop()
}

func (s *Shared) keepPulsing(life context.Context, every time.Duration) {
	for next := time.Now().Add(every); backoff.Sleep(life, time.Until(next)); {
		next = time.Now().Add(every)
		s.mu.Lock()
		nodes := slices.AppendSeq(make([]string, 0, len(s.cells)), maps.Keys(s.cells))
		s.mu.Unlock()
		ctx, cancel := context.WithDeadline(life, next)
		var sent sync.WaitGroup
		for some := range slices.Chunk(nodes, nodesInAPulse) {
			// The next is the retry.
			sent.Go(func() { _, _ = wire.Request(ctx, s.conn, wire.Shared, wire.FromAgent, protocol.Pulse{Nodes: some}) })
		}
		sent.Wait()
		cancel()
	}
}
