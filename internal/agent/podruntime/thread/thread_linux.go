// Package thread runs code that changes its thread for good.
package thread

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Disposable runs f on a thread that ends with it, so f may leave the process's
// namespaces or working directory.
func Disposable(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- f()
			return
		}
		// The main thread never ends, and /proc/self speaks for it. Holding it
		// makes the next try land elsewhere.
		defer runtime.UnlockOSThread()
		result <- Disposable(f)
	}()
	return <-result
}

// InNetwork runs f in the network namespace at a path. The sockets that it opens stay there.
func InNetwork(namespace string, f func() error) error {
	file, err := os.Open(namespace)
	if err != nil {
		return err
	}
	defer file.Close()
	return Disposable(func() error {
		if err := unix.Setns(int(file.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter the pod's network namespace: %w", err)
		}
		return f()
	})
}
