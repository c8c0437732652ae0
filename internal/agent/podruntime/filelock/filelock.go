// Package filelock excludes other processes, and other goroutines. A holder's
// death frees its lock.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Lock makes the file if need be, and waits for it in the kernel, so that a
// waiter goes on the moment that it is free.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// The goroutine below cannot use unlock, which an early return sets to nil.
	release := func() {
		// A child between fork and exec shares the file, so closing is not enough.
		_ = unix.Flock(int(file.Fd()), unix.LOCK_UN)
		file.Close()
	}
	locked := make(chan error)
	go func() {
		err := error(unix.EINTR)
		for errors.Is(err, unix.EINTR) {
			err = unix.Flock(int(file.Fd()), unix.LOCK_EX)
		}
		select {
		case locked <- err:
		case <-ctx.Done():
			release()
		}
	}()
	select {
	case err := <-locked:
		if err != nil {
			release()
			return nil, fmt.Errorf("lock %s: %w", path, err)
		}
		return release, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for the lock on %s: %w", path, ctx.Err())
	}
}

// Locked reports whether somebody has the lock on a file just now.
func Locked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	err = unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB)
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN) // as in Lock, closing is not enough
	return errors.Is(err, unix.EWOULDBLOCK)
}
