package fake

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

// nodesInAPulse keeps a pulse well within one message.
const nodesInAPulse = 5000

// Shared is the Uplink of all fake cells. They have one subscription between them, and their heartbeats go in batches.
type Shared struct {
	*uplink.Uplink
	conn *nats.Conn
	// listen waits for the first cell, so that a standby takes no messages.
	listen func() error
	stop   context.CancelFunc
}

// NewShared takes a connection whose inbox prefix is agentrpc.SharedInbox.
func NewShared(conn *nats.Conn, heartbeat time.Duration, log *slog.Logger) *Shared {
	life, stop := context.WithCancel(context.Background())
	s := &Shared{Uplink: uplink.New(conn, log), conn: conn, stop: stop}
	s.listen = sync.OnceValue(func() error {
		go s.keepPulsing(life, heartbeat)
		return s.Listen("*")
	})
	return s
}

// Add starts a cell's agent.
func (s *Shared) Add(config agent.Config) error {
	err := s.listen()
	s.Uplink.Add(config)
	return err
}

// Adopt is Add for a cell that the controller knows. Its agent starts when it has something to do.
func (s *Shared) Adopt(config agent.Config) error {
	s.Uplink.Adopt(config)
	return s.listen()
}

// Close stops every agent, and closes the connection.
func (s *Shared) Close() {
	s.stop()
	s.Uplink.Close()
}

func (s *Shared) keepPulsing(life context.Context, every time.Duration) {
	for next := time.Now().Add(every); backoff.Sleep(life, time.Until(next)); {
		next = time.Now().Add(every)
		ctx, cancel := context.WithDeadline(life, next)
		var sent sync.WaitGroup
		for some := range slices.Chunk(s.Nodes(), nodesInAPulse) {
			// A lost pulse is made good by the next.
			sent.Go(func() {
				_, _ = agentrpc.Request(ctx, s.conn, agentrpc.Shared, agentrpc.FromAgent, protocol.Pulse{Nodes: some})
			})
		}
		sent.Wait()
		cancel()
	}
}
