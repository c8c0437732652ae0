package controller

import (
	"cmp"
	"runtime"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/filestore"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// Tuning is what only tests change. With the first two, a test needs no long history.
type Tuning struct {
	KeepClosed    int
	SnapshotAfter uint64
	FileTimes     filestore.Times
	// Intercept wraps every call that leaves the actors, to inject faults.
	Intercept func(next Outside) Outside
}

// Apply comes before Start.
func (t Tuning) Apply(c *Controller) {
	c.keepClosed, c.snapshotAfter = cmp.Or(t.KeepClosed, c.keepClosed), cmp.Or(t.SnapshotAfter, c.snapshotAfter)
	c.fileTimes = cmp.Or(t.FileTimes, c.fileTimes)
	if t.Intercept != nil {
		c.outside = t.Intercept(c.outside)
	}
}

// Beat stands in for the agent of an instance that does not boot.
func (c *Controller) Beat(node string) {
	c.system.Tell(protocol.Healthcheck, protocol.Heartbeat{Node: node, Info: events.NodeInfo{Architecture: runtime.GOARCH}})
}

// ConnectAsCell gives a connection whose replies come to a node's inbox.
func (c *Controller) ConnectAsCell(node string) (*nats.Conn, error) {
	return c.bus.Connect(nats.CustomInboxPrefix(agentrpc.Inbox(node)))
}

// FileBytes is what the file store holds.
func (c *Controller) FileBytes() int64 { return c.files.Bytes() }

// Conn is the controller's own.
func (c *Controller) Conn() *nats.Conn { return c.conn }

// Remembers reports whether an entity is in memory.
func (c *Controller) Remembers(key events.Key) bool {
	return c.registry.Remembered()(key) || c.store.Pods.Get(key).Seq > 0 || c.store.Nodes.Get(key).Seq > 0
}

// TakeSnapshot takes one of the log up to a sequence, at least.
func (c *Controller) TakeSnapshot(t testing.TB, seq uint64) {
	testbed.Eventually(t, "the log has been followed", func() bool { return c.history.Followed() >= seq })
	testbed.Must(t, c.history.TakeSnapshot(t.Context(), 0))
}

// Folded counts the commits that this controller has read at its start.
func (c *Controller) Folded() int64 { return c.history.Replayed() }

// CollectAgain reads a node's deposit afresh, and returns when that is over.
func (c *Controller) CollectAgain(t testing.TB, node string) {
	c.deposits.Discard(t.Context(), c.store.Nodes.Get(events.NodeKey(node)).State.Machine)
	testbed.Eventually(t, "the deposit has been dealt with", func() bool { return !c.deposits.Collect(t.Context(), node) })
}
