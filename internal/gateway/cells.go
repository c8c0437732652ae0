package gateway

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/output"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/view"
	"github.com/cellactor/cellactor/internal/wire"
)

const (
	// A cell's reports become commits, so their rate is bounded here, whatever
	// the cell does. Its agent sends only the newest once it is let through.
	reportBurst, reportEvery = 30, time.Second
	heartbeatBurst           = 30
	// maxChunksInFlight bounds the memory that output on its way takes.
	maxChunksInFlight = 64
	cellTimeout       = 10 * time.Second
)

var (
	errTooFast  = errors.New("too many messages; try again")
	errNotYours = errors.New("the message is about another node")
)

// Cells serves what agents send. A cell runs untrusted code, so all that is
// believed of a message is the node in its subject, which NATS has checked.
type Cells struct {
	Conn      *nats.Conn
	System    *actors.System
	Store     *view.Store
	Output    *output.Store
	Heartbeat time.Duration
	// MaxOutputPerPod is shared equally by a pod's containers.
	MaxOutputPerPod int64
	// DiskLow makes output give way, so that the log keeps its room.
	DiskLow func() bool
	Log     *slog.Logger

	chunks chan struct{}
	mu     sync.Mutex
	limits map[string]*limits
}

type limits struct{ reports, heartbeats *rate.Limiter }

// Serve subscribes once for each verb, so that output cannot delay a heartbeat.
func (c *Cells) Serve() error {
	c.chunks = make(chan struct{}, maxChunksInFlight)
	for _, verb := range wire.Verbs(wire.FromAgent) {
		if _, err := c.Conn.Subscribe(wire.Subject("*", wire.FromAgent, verb), c.onMessage); err != nil {
			return err
		}
	}
	return nil
}

// Forget drops what is kept for a node that has been terminated.
func (c *Cells) Forget(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.limits, node)
}

func (c *Cells) onMessage(msg *nats.Msg) {
	node := wire.NodeOf(msg.Subject)
	// Any other reply subject could turn our answer into a write to the log.
	if !strings.HasPrefix(msg.Reply, wire.Inbox(node)+".") && !strings.HasPrefix(msg.Reply, wire.SharedInbox+".") {
		return
	}
	if err := c.handle(node, msg); err != nil {
		wire.Replier(msg)(nil, err)
	}
}

func (c *Cells) handle(node string, msg *nats.Msg) (err error) {
	defer survive(c.Log, msg, &err)
	message, err := wire.Decode(msg)
	if err != nil {
		return err
	}
	limit := c.limitsOf(node)
	switch m := message.(type) {
	case protocol.Heartbeat:
		m.Problem = wire.Clip(m.Problem)
		return c.forward(node, m.Node, limit.heartbeats, m, msg)
	case protocol.Report:
		return c.forward(node, m.Claim.Node, limit.reports, m, msg)
	case wire.Output:
		if m.Claim.Node != node {
			return errNotYours
		}
		return c.store(m, wire.Replier(msg))
	}
	return nil
}

func (c *Cells) forward(node, about string, limiter *rate.Limiter, message reactor.Message, msg *nats.Msg) error {
	switch {
	case about != node:
		return errNotYours
	case !limiter.Allow():
		return errTooFast
	}
	agent := protocol.Agent(node)
	call := reactor.Call{Message: message, Cause: "agent:" + node, Timeout: cellTimeout}
	c.System.Send(call.Request(agent, time.Now(), wire.Replier(msg)))
	return nil
}

func (c *Cells) limitsOf(node string) *limits {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limits == nil {
		c.limits = map[string]*limits{}
	}
	if c.limits[node] == nil {
		c.limits[node] = &limits{
			reports:    rate.NewLimiter(rate.Every(reportEvery), reportBurst),
			heartbeats: rate.NewLimiter(rate.Every(c.Heartbeat/2), heartbeatBurst),
		}
	}
	return c.limits[node]
}

// store acknowledges what it will never keep too, so that the agent moves on.
// A reader sees the gap.
func (c *Cells) store(m wire.Output, reply reactor.Reply) error {
	source, share, wanted := c.placeOf(m.Claim, m.Chunk)
	if !wanted || c.DiskLow() {
		reply(nil, nil)
		return nil
	}
	select {
	case c.chunks <- struct{}{}:
	default:
		return errTooFast
	}
	go func() {
		defer func() { <-c.chunks }()
		ctx, cancel := context.WithTimeout(context.Background(), cellTimeout)
		defer cancel()
		reply(nil, c.Output.Append(ctx, source, m.Chunk, share))
	}()
	return nil
}

func (c *Cells) placeOf(claim events.Claim, chunk output.Chunk) (source output.Source, share int64, wanted bool) {
	s := c.Store.Pods.Get(protocol.PodOf(claim)).State
	if s.Attempt.Claim != claim || !s.Attempt.Holds() || !chunk.Valid() || chunk.Run.Attempt != claim.Attempt {
		return source, 0, false
	}
	containers := slices.Concat(s.Pod.Spec.InitContainers, s.Pod.Spec.Containers)
	source = output.Source{Namespace: claim.Namespace, Pod: claim.Pod, UID: claim.UID, Container: chunk.Container}
	return source, c.MaxOutputPerPod / int64(len(containers)),
		slices.ContainsFunc(containers, func(spec corev1.Container) bool { return spec.Name == chunk.Container })
}
