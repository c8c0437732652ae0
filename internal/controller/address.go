package controller

import (
	"os"
	"strings"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/internal/bus"
	"github.com/cellactor/cellactor/internal/durable"
	"github.com/cellactor/cellactor/internal/provider/ec2"
	"github.com/cellactor/cellactor/internal/shell"
)

// lastAddress is where hosts are dialling, or "".
func (c *Controller) lastAddress() string {
	line, _ := os.ReadFile(c.Dir.Listen()) // Without it, they are waited for as silent ones are.
	return strings.TrimSpace(string(line))
}

// listenAddress has a down listen where the last controller did, if it can. With
// EC2 that is among the restored settings.
func (c *Controller) listenAddress() string {
	if !c.OnlyDown || c.Config.Provider == ec2.Name || bus.CheckListen(c.lastAddress(), true) != nil {
		return c.Listen
	}
	return c.lastAddress()
}

// noteAddress tells clients and local cells where to go. It keeps the port that the
// embedded server got too, which --listen may have left open.
func (c *Controller) noteAddress() error {
	if err := durable.WriteFile(c.Dir.URL(), []byte(c.URL()+"\n")); err != nil || c.NATS != "" {
		return err
	}
	address := c.bus.Address().String()
	if !c.OnlyDown {
		return durable.WriteFile(c.Dir.Listen(), []byte(address+"\n"))
	}
	busy := c.store.Nodes.Select(func(fold shell.Fold[node.State]) bool {
		return fold.State.Machine.IsHost() && len(fold.State.Holders()) > 0
	})
	if len(busy) > 0 && address != c.lastAddress() {
		c.Log.Warn("the address at which hosts find the controller is not free, so their pods run on until the next up", "address", c.lastAddress())
	}
	return nil
}
