package logtail

import (
	"os"
	"time"
)

const maxLogBytes = 1 << 20

// Bound keeps a log short, and never returns. Its program writes straight to the
// file, with no pipe between, so that the last words of a crash are kept.
func Bound(path string) {
	for range time.Tick(5 * time.Second) {
		rotate(path)
	}
}

// rotate empties a long log, and keeps its end beside it if the disk allows.
func rotate(path string) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogBytes {
		_ = os.WriteFile(path+".1", Bytes(path, maxLogBytes), 0o600)
		_ = os.Truncate(path, 0)
	}
}
