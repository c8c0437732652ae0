package datadir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"
)

// ErrInUse says that another controller has the data directory.
var ErrInUse = errors.New("in use by another controller")

// InUse reports whether a controller is running on the directory.
func (d Dir) InUse() bool {
	lock := flock.New(d.Lock(), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryLock()
	return err == nil && !free
}

// Acquire makes and locks the directory. The controllers of a cluster share it, and so its local cells.
func (d Dir) Acquire(ctx context.Context, shared bool) (release func(), err error) {
	if err := os.MkdirAll(d.Keys(), 0o700); err != nil {
		return nil, fmt.Errorf("make the data directory; --data-dir chooses another: %w", err)
	}
	// The wait lets an InUse pass, and a killed controller finish dying.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lock := flock.New(d.Lock())
	try := lock.TryLockContext
	if shared {
		try = lock.TryRLockContext
	}
	switch locked, err := try(ctx, 20*time.Millisecond); {
	case locked:
		return func() { _ = lock.Close() }, nil
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("the data directory %s is %w; stop that one, or pass another --data-dir", d, ErrInUse)
	default:
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
}
