package local

import (
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cellactor/cellactor/internal/agent/podruntime/filelock"
)

const (
	// tombstoneLife is far longer than a launch can be on its way.
	tombstoneLife = 7 * 24 * time.Hour
	pruneEvery    = time.Hour
	lockFiles     = 64
)

// A ledger holds what outlasts a cell's directory: its lock, and the tombstone
// that keeps a late launch from bringing it back.
type ledger struct {
	locks, tombstones string

	mu     sync.Mutex
	pruned time.Time
}

func openLedger(dir string) (*ledger, error) {
	l := &ledger{locks: filepath.Join(dir, ".provider", "locks"), tombstones: filepath.Join(dir, ".provider", "ended")}
	for _, dir := range []string{l.locks, l.tombstones} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	l.prune()
	return l, nil
}

// lock shares a few files among all cells, since a lock file cannot safely be removed.
func (l *ledger) lock(ctx context.Context, id string) (unlock func(), err error) {
	return filelock.Lock(ctx, filepath.Join(l.locks, fmt.Sprint(crc32.ChecksumIEEE([]byte(id))%lockFiles)))
}

// ended reports whether a cell has been terminated, and which launch it came
// from, if that was known.
func (l *ledger) ended(id string) (launch string, ended bool) {
	text, err := os.ReadFile(filepath.Join(l.tombstones, id))
	return string(text), err == nil
}

func (l *ledger) bury(id, launch string) error {
	l.prune()
	if _, ended := l.ended(id); ended {
		return nil
	}
	return os.WriteFile(filepath.Join(l.tombstones, id), []byte(launch), 0o600)
}

// prune leaves what it cannot remove to its next turn.
func (l *ledger) prune() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.pruned) < pruneEvery {
		return
	}
	l.pruned = time.Now()
	entries, _ := os.ReadDir(l.tombstones)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > tombstoneLife {
			os.Remove(filepath.Join(l.tombstones, entry.Name()))
		}
	}
}
