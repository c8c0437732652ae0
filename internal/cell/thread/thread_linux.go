// Package thread runs code that changes its thread for good.
package thread

import (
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
