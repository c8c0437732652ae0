package image

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"os"
	"path/filepath"
	"time"

	"github.com/cellactor/cellactor/internal/agent/podruntime/filelock"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

// Whoever uses an image, a blob or a layer shares a lock on its key, in the file
// leases. Whoever removes one takes that lock. A holder's death ends its leases.

const leaseRetry = 5 * time.Millisecond

func (s store) leasesPath() string { return filepath.Join(s.dir, "leases") }

// leasing gives a store that holds on to all that it finds or makes, until its leases are closed.
func (s store) leasing() (_ store, err error) {
	s.leases, err = filelock.OpenTable(s.leasesPath(), os.O_RDWR|os.O_CREATE)
	return s, err
}

// offsetOf takes an image's ID, or the name of a file in the cache.
func offsetOf(key string) int64 {
	sum := sha256.Sum256([]byte(key))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 2)
}

// hold waits for any removal of the thing to end, and prevents a later one.
func (s store) hold(ctx context.Context, key string) error {
	return insist(ctx, s.leases.Share, key)
}

func insist(ctx context.Context, lock func(int64) (bool, error), key string) error {
	for {
		if locked, err := lock(offsetOf(key)); locked || err != nil {
			return err
		}
		if !backoff.Sleep(ctx, leaseRetry) {
			return ctx.Err()
		}
	}
}

// take reports whether nobody holds the thing. If so, nobody can until it is dropped.
func (s store) take(key string) bool {
	taken, _ := s.leases.Take(offsetOf(key)) // on an error, nothing is removed
	return taken
}

func (s store) drop(key string) { s.leases.Drop(offsetOf(key)) }
