package podruntime

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/disk"
)

var roomyDisk = disk.Space{Size: 1 << 40, Free: 1 << 39}

func TestAVolumesCopyStopsMidway(t *testing.T) {
	from := t.TempDir()
	testbed.Must(t, os.WriteFile(from+"/big", make([]byte, 3*fillStepBytes), 0o600))
	for _, isCancelled := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		to := filepath.Join(t.TempDir(), "copy")
		filler := volumeFiller{space: func() (disk.Space, error) {
			if info, err := os.Stat(to + "/big"); err != nil || info.Size() == 0 {
				return roomyDisk, nil //nolint:nilerr // The file is yet to be written.
			}
			if isCancelled {
				cancel()
				return roomyDisk, nil
			}
			return disk.Space{Size: roomyDisk.Size}, nil
		}}
		err := filler.fill(ctx, to, from)
		cancel()
		info, statErr := os.Stat(to + "/big")
		testbed.Must(t, statErr)
		if err == nil || errors.Is(err, context.Canceled) != isCancelled || info.Size() != fillStepBytes {
			t.Errorf("cancelled %v: %v after %d bytes", isCancelled, err, info.Size())
		}
	}
}

func TestAVolumesCopyKeepsLinksAndModes(t *testing.T) {
	from, to := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	testbed.Must(t, errors.Join(
		os.WriteFile(from+"/a", []byte("a"), 0o600), unix.Chmod(from+"/a", 0o4750), os.Link(from+"/a", from+"/b"), unix.Mkfifo(from+"/p", 0o600),
	))
	filler := volumeFiller{space: func() (disk.Space, error) { return roomyDisk, nil }}
	testbed.Must(t, filler.fill(t.Context(), to, from))
	for _, name := range []string{"/a", "/b", "/p"} {
		var want, got unix.Stat_t
		testbed.Must(t, errors.Join(unix.Lstat(from+name, &want), unix.Lstat(to+name, &got)))
		if got.Mode != want.Mode || got.Nlink != want.Nlink || got.Size != want.Size || got.Mtim != want.Mtim {
			t.Errorf("%s is %+v, want %+v", name, got, want)
		}
	}
}
