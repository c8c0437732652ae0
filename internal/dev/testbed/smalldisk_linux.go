package testbed

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/system/disk"
)

// SmallDisk gives the directory of a tmpfs with such options as size=64m, which lasts as long as the test.
func SmallDisk(t testing.TB, options string) string {
	t.Helper()
	NeedNamespaces(t)
	dir := t.TempDir()
	Must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, options))
	t.Cleanup(func() { Must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// FillDisk fills the disk of dir with a file until only leave bytes are free, and gives the file's path.
func FillDisk(t testing.TB, dir string, leave int64) string {
	t.Helper()
	space, err := disk.Stat(dir)
	Must(t, err)
	file, err := os.CreateTemp(dir, "filler")
	Must(t, err)
	defer file.Close()
	Must(t, unix.Fallocate(int(file.Fd()), 0, 0, space.Free-leave))
	return file.Name()
}
