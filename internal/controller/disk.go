package controller

import (
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/commands"
)

// As the disk fills, first new pods and then output give way, so that the
// commits which end cells still fit.
const (
	podReserve    = 128 << 20
	outputReserve = 64 << 20
)

func (c *Controller) diskFree() (uint64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(c.Dir.Store(), &fs)
	return fs.Bavail * uint64(fs.Bsize), err
}

func (c *Controller) diskLow(reserve uint64) bool {
	free, err := c.diskFree()
	return err == nil && free < reserve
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
