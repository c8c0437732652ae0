package image

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/system/disk"
)

const (
	// maxUnused is how long an unused image stays on a disk with room.
	maxUnused = 7 * 24 * time.Hour
	// minUnused spares an image that was just pulled for a pod, short of real pressure.
	minUnused = 2 * time.Minute
	lookEvery = 5 * time.Second
	tidyEvery = time.Hour
	// trimKey is taken for a whole trim, so that nobody evicts a pod while another is making room.
	trimKey = "trim"
)

// Relieve removes unused images from a disk under pressure, until it has some room again.
func Relieve(ctx context.Context, cacheDir string) error { return trim(ctx, cacheDir, 0, roomy) }

func roomy(space disk.Space) bool {
	return space.RoomForNew() >= space.Floor()/4 && !space.ShortOfInodes()
}

// Trim keeps a cache small while ctx lasts. It calls sweep, unless that is nil, for
// files that this user may not remove.
func Trim(ctx context.Context, cacheDir string, sweep func(context.Context) error, log *slog.Logger) {
	var tidied time.Time
	for failing := false; ; {
		var err error
		switch space, statErr := disk.Stat(cacheDir); {
		case statErr != nil:
		case space.Crowded():
			err = Relieve(ctx, cacheDir)
		case !roomy(space):
			err = trim(ctx, cacheDir, minUnused, roomy)
		case time.Since(tidied) >= tidyEvery:
			tidied = time.Now()
			err = trim(ctx, cacheDir, maxUnused, func(disk.Space) bool { return false })
		}
		if errors.Is(err, fs.ErrPermission) && sweep != nil {
			err = sweep(ctx)
		}
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("cannot trim the image cache", "error", err)
		}
		failing = err != nil
		if !backoff.Sleep(ctx, lookEvery) {
			return
		}
	}
}

// trim removes what has been unused for some time, the longest unused first, until
// that is enough. A loaded image cannot be pulled again, so it loses only its unpacked layers.
func trim(ctx context.Context, cacheDir string, unusedFor time.Duration, enough func(disk.Space) bool) error {
	s, err := openForRemoval(ctx, cacheDir)
	if err != nil {
		return err
	}
	defer s.leases.Close()
	entries, err := s.entries()
	if err != nil {
		return err
	}
	cutoff := time.Now().Add(-unusedFor)
	// Use has been recorded only for as long as there have been leases.
	leases, err := os.Stat(s.leasesPath())
	if err != nil || unusedFor > 0 && leases.ModTime().After(cutoff) {
		return err
	}
	packed := map[string]bool{}
	failure := s.sweep(packed, cutoff)
	for _, e := range entries {
		if space, err := disk.Stat(s.dir); err != nil || enough(space) {
			return errors.Join(failure, err)
		}
		switch {
		case e.InUse:
			touch(e.files[0])
		case unusedFor > 0 && e.LastUsed.After(cutoff):
		case e.Loaded:
			packed[e.ID] = true
			failure = s.sweep(packed, cutoff)
		case s.forget(e, e.files) == nil:
			failure = s.sweep(packed, cutoff)
		}
	}
	return failure
}

// touch records a use. If it fails, the image only looks older than it is.
func touch(record string) { _ = os.Chtimes(record, time.Time{}, time.Now()) }
