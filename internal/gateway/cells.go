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
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/output"
	"github.com/cellactor/cellactor/internal/podspec"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/vault"
	"github.com/cellactor/cellactor/internal/view"
	"github.com/cellactor/cellactor/internal/wire"
	"github.com/cellactor/cellactor/internal/workload"
)

const (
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
	Vault     *vault.Vault
	Heartbeat time.Duration
	// MaxOutputPerPod is shared equally by a pod's containers.
	MaxOutputPerPod int64
	// Active is as in Users.
	Active func() bool
	// DiskLow makes output give way, so that the log keeps its room.
	DiskLow func() bool
	// Cloud is nil unless cells are bought. It has logins for their pods' images,
	// and for WarmImages, which an idle cell may pull.
	Cloud      provider.Cloud
	WarmImages []string
	Log        *slog.Logger

	chunks chan struct{}
	mu     sync.Mutex
	peers  map[string]*peer
}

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

func (c *Cells) onMessage(msg *nats.Msg) {
	node := wire.NodeOf(msg.Subject)
	// Any other reply subject could turn our answer into a write to the log.
	if !strings.HasPrefix(msg.Reply, wire.Inbox(node)+".") && !strings.HasPrefix(msg.Reply, wire.SharedInbox+".") {
		return
	}
	if !c.Active() {
		return
	}
	if err := c.handle(node, msg); err != nil {
		wire.Replier(msg)(nil, err)
	}
}

func (c *Cells) handle(node string, msg *nats.Msg) (err error) {
	defer survive(c.Log, msg, &err)
	if err := checkAmounts(node, msg); err != nil {
		return err
	}
	message, err := wire.Decode(msg)
	if err != nil {
		return err
	}
	if speaksFor(message) != node {
		return errNotYours
	}
	from, reply := c.peerOf(node), wire.Replier(msg)
	switch m := message.(type) {
	case protocol.Heartbeat:
		if !from.heartbeats.Allow() {
			return errTooFast
		}
		c.forward(node, c.vet(c.keepLog(m, from), from), reply)
	case protocol.Pulse:
		c.forward(node, m, reply)
	case protocol.Report:
		if !c.tenantOf(from, m.Claim).reports.Allow() {
			return errTooFast
		}
		m.Notice = wire.Clip(m.Notice)
		return c.report(m, reply)
	case wire.Output:
		return c.store(m, c.tenantOf(from, m.Claim), reply)
	case wire.Fetch:
		if m.Kind == workload.KindRegistry {
			return c.login(m, from, reply)
		}
		return c.fetch(m, c.tenantOf(from, m.Claim), reply)
	}
	return nil
}

// speaksFor gives the node that a message claims to be about.
func speaksFor(message reactor.Message) string {
	switch m := message.(type) {
	case protocol.Heartbeat:
		return m.Node
	case protocol.Pulse:
		return wire.Shared
	case protocol.Report:
		return m.Claim.Node
	case wire.Output:
		return m.Claim.Node
	case wire.Fetch:
		return m.Claim.Node
	}
	return ""
}

func (c *Cells) forward(node string, message reactor.Message, reply reactor.Reply) {
	call := reactor.Call{Message: message, Cause: "agent:" + node, Timeout: cellTimeout}
	c.System.Send(call.Request(protocol.Agent(node), time.Now(), reply))
}

func (c *Cells) report(m protocol.Report, reply reactor.Reply) error {
	s, held := c.holder(m.Claim)
	for _, status := range podspec.Statuses(m.Status) {
		if held && !hasContainer(s.Pod, status.Name) {
			return errors.New("the report names a container that the pod does not have")
		}
	}
	if !held || !hasMessages(&m.Status) { // If it is not held, the pod commits nothing.
		c.forward(m.Claim.Node, m, reply)
		return nil
	}
	return c.write(func(ctx context.Context) {
		if err := c.setMessagesAside(ctx, m.Claim, &m.Status); err != nil {
			reply(nil, err)
			return
		}
		c.forward(m.Claim.Node, m, reply)
	})
}

// holder gives the state of the claim's pod, and whether that holds the claim.
func (c *Cells) holder(claim events.Claim) (pod.State, bool) {
	s := c.Store.Pods.Get(protocol.PodOf(claim)).State
	return s, s.Attempt.Holds() && s.Attempt.Claim == claim
}

func hasContainer(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(podspec.Containers(pod), func(spec corev1.Container) bool { return spec.Name == name })
}

// store acknowledges what it will never keep too, so that the agent moves on.
// A reader sees the gap.
func (c *Cells) store(m wire.Output, from *tenant, reply reactor.Reply) error {
	s, held := c.holder(m.Claim)
	if !held || !m.Chunk.Valid() || m.Chunk.Run.Attempt != m.Claim.Attempt || !hasContainer(s.Pod, m.Chunk.Container) || c.DiskLow() {
		reply(nil, nil)
		return nil
	}
	source, share := sourceOf(m.Claim), c.MaxOutputPerPod/int64(len(podspec.Containers(s.Pod)))
	source.Container = m.Chunk.Container
	c.mu.Lock()
	if from.writers[source] == nil {
		from.writers[source] = c.Output.Writer(source, share)
	}
	writer := from.writers[source]
	c.mu.Unlock()
	return c.write(func(ctx context.Context) { reply(nil, writer.Append(ctx, m.Chunk)) })
}

// write does something to the output store, if there is room for one more.
func (c *Cells) write(do func(context.Context)) error {
	select {
	case c.chunks <- struct{}{}:
	default:
		return errTooFast
	}
	go func() {
		defer func() { <-c.chunks }()
		ctx, cancel := context.WithTimeout(context.Background(), cellTimeout)
		defer cancel()
		do(ctx)
	}()
	return nil
}
