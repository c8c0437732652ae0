package filelock

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func openFiles(t *testing.T) int {
	t.Helper()
	files, err := os.ReadDir("/proc/self/fd")
	testbed.Must(t, err)
	return len(files)
}

func TestAWaiterThatGaveUpLetsGoOfTheLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	unlock, err := Lock(t.Context(), path)
	testbed.Must(t, err)
	others := openFiles(t) - 1
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Lock(ctx, path); !errors.Is(err, context.Canceled) {
		t.Fatalf("the wait ended with %v", err)
	}
	unlock()
	testbed.Eventually(t, "the waiter has closed its file", func() bool { return openFiles(t) == others })
	if Locked(path) {
		t.Error("the file is still locked")
	}
}
