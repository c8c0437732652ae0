package controller

import (
	"runtime"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
)

// Beat stands in for the agent of an instance that does not boot.
func (c *Controller) Beat(node string) {
	c.system.Tell(protocol.Healthcheck, protocol.Heartbeat{Node: node, Info: events.NodeInfo{Architecture: runtime.GOARCH}})
}
