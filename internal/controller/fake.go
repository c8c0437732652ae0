package controller

import (
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider/fake"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/wire"
)

func (c *Controller) openFake() error {
	conn, err := c.bus.Connect(nats.Name("fake cells"), nats.CustomInboxPrefix(wire.SharedInbox))
	if err != nil {
		return fmt.Errorf("connect the fake cells: %w", err)
	}
	heartbeat := c.Config.Health.Heartbeat.Duration
	cells := fake.New(uplink.NewShared(conn, heartbeat, c.Log), heartbeat)
	c.provider, c.undo = cells, append(c.undo, conn.Close, cells.Close)
	return nil
}

// reviveFakeCells has them seem to have outlived the last controller, as real ones do.
// A restored log is no account of them.
func (c *Controller) reviveFakeCells() (err error) {
	cells, areFake := c.provider.(*fake.Provider)
	if !areFake || c.Paused() || c.LoseFakeCells {
		return nil
	}
	c.store.Nodes.Each(func(fold *shell.Fold[node.State]) {
		s := &fold.State
		if err != nil || s.Machine.Provider != fake.Name || s.Ending != nil || s.Key != "" || s.Readiness.Ready == "" {
			return
		}
		var tenants []fake.Tenant
		for _, claim := range s.Holders() {
			if pod := c.store.Pods.Get(protocol.PodOf(claim)).State; pod.Attempt.Claim == claim && pod.Summary().Dispatched {
				tenants = append(tenants, fake.Tenant{Claim: claim, Pod: pod.Pod, Status: pod.Attempt.Status, Revision: pod.Attempt.StatusRevision})
			}
		}
		err = cells.Revive(s.Machine, tenants)
	})
	return err
}

// endFakeCells says what another provider could not: that they have gone with the controller that had them.
func (c *Controller) endFakeCells() {
	for _, fold := range c.foreignCells(func(owner string) bool { return owner == fake.Name }) {
		message := protocol.EndNode{Node: fold.Key.Name, Reason: protocol.EndGone, Message: "fake cells end with their provider"}
		c.system.Send(reactor.Request{Message: message, Origin: reactor.Origin{By: "controller"}, Reply: reactor.NoReply})
	}
}
