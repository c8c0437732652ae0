package controller

import (
	"github.com/cellactor/cellactor/commands"
)

// As the disk fills, first new pods and then output give way, so that the
// commits which end cells still fit.
const (
	podReserve    = 128 << 20
	outputReserve = 64 << 20
)

func (c *Controller) diskLow(reserve uint64) bool {
	room, err := c.bus.Room()
	return err == nil && room < reserve
}

// crowded keeps the queue for cells, and so memory, within its limit.
func (c *Controller) crowded() error {
	if limit := c.Config.Limits.MaxWaitingPods; c.waiting.Load() >= int64(limit) {
		return commands.Refuse(commands.Unavailable, "%d pods are waiting for a cell, which is limits.maxWaitingPods; try again", limit)
	}
	return nil
}

// closed says why no pod can be created now, if that is so.
func (c *Controller) closed() error {
	switch {
	case c.shutdown.begun.Load():
		return commands.Refuse(commands.Unavailable, "the controller is going down")
	case c.diskLow(podReserve):
		return commands.Refuse(commands.Unavailable, "the disk of the log has under %d MiB free, so no new pod is taken", podReserve>>20)
	}
	return nil
}
