package controller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/cellactor/cellactor/internal/datadir"
)

// InUse reports whether a controller is running on a data directory.
func InUse(dir datadir.Dir) bool {
	lock := flock.New(dir.Lock(), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryLock()
	return err == nil && !free
}

// lock lets the controllers of a cluster share the directory, and so its local cells.
func (c *Controller) lock(ctx context.Context) error {
	if err := os.MkdirAll(c.Dir.Keys(), 0o700); err != nil {
		return fmt.Errorf("make the data directory; --data-dir chooses another: %w", err)
	}
	// The wait lets an InUse pass, and a killed controller finish dying.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lock := flock.New(c.Dir.Lock())
	try := lock.TryLockContext
	if c.NATS != "" {
		try = lock.TryRLockContext
	}
	switch locked, err := try(ctx, 20*time.Millisecond); {
	case locked:
		c.undo = append(c.undo, func() { _ = lock.Close() })
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the data directory %s is %w; stop that one, or pass another --data-dir", c.Dir, ErrInUse)
	default:
		return fmt.Errorf("lock the data directory: %w", err)
	}
}
