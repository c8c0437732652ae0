package logtail

import (
	"os"
	"time"

	"github.com/cellactor/cellactor/internal/system/disk"
)

const (
	maxLogBytes = 1 << 20
	// pressedLogBytes is all that a log may have of a disk under pressure.
	pressedLogBytes = 16 << 10
)

// Bound keeps a log short, and never returns. Its program writes straight to the
// file, with no pipe between, so that the last words of a crash are kept.
func Bound(path string) {
	for range time.Tick(5 * time.Second) {
		rotate(path)
	}
}

// rotate empties a long log, and keeps its end beside it if the disk allows.
func rotate(path string) {
	limit := int64(maxLogBytes)
	if space, err := disk.Stat(path); err == nil && space.Room() < maxLogBytes {
		limit = pressedLogBytes
	}
	if info, err := os.Stat(path); err == nil && info.Size() > limit {
		end := Bytes(path, limit)
		_ = os.Truncate(path, 0)
		_ = os.WriteFile(path+".1", end, 0o600)
	}
}
