package controller

import (
	"runtime"
	"testing"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/testbed"
)

// Beat stands in for the agent of an instance that does not boot.
func (c *Controller) Beat(node string) {
	c.system.Tell(protocol.Healthcheck, protocol.Heartbeat{Node: node, Info: events.NodeInfo{Architecture: runtime.GOARCH}})
}

// Remembers reports whether an entity is in memory.
func (c *Controller) Remembers(key events.Key) bool {
	return c.fleet.Remembered()(key) || c.store.Pods.Get(key).Seq > 0 || c.store.Nodes.Get(key).Seq > 0
}

// TakeSnapshot takes one of the log up to a sequence, at least.
func (c *Controller) TakeSnapshot(t testing.TB, seq uint64) {
	testbed.Eventually(t, "the log has been followed", func() bool { return c.followed.Load() >= seq })
	testbed.Must(t, c.takeSnapshot(t.Context(), 0))
}

// Folded counts the commits that this controller has read at its start.
func (c *Controller) Folded() int64 { return c.replayed }
