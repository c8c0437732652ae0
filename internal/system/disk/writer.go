package disk

import (
	"fmt"
	"io"
	"os"
	"syscall"
)

// Sparing gives a writer for a file in dir, which fails rather than take the disk below its floor.
func Sparing(file io.Writer, dir string) io.Writer { return sparing{file, dir} }

type sparing struct {
	file io.Writer
	dir  string
}

func (s sparing) Write(data []byte) (int, error) {
	space, err := Stat(s.dir)
	if err != nil {
		return 0, err
	}
	if space.Room() < int64(len(data)) {
		return 0, fmt.Errorf("the disk of %s has no room for it: the last %d MiB are left to the log", s.dir, space.Floor()>>20)
	}
	return s.file.Write(data)
}

// Same reports whether two paths exist, and are on one file system.
func Same(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && first.Sys().(*syscall.Stat_t).Dev == second.Sys().(*syscall.Stat_t).Dev
}
