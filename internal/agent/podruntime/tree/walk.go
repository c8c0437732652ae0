// Package tree measures and removes directory trees that pods and images have made.
// Such a tree may be deeper than a path can name, or than a process has descriptors.
package tree

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// openLevels is how many levels keep their descriptor during a descent.
	// A deeper level is found again through "..".
	openLevels = 32
	batchBytes = 8 << 10
	closed     = -1
)

// A visitor gets each entry as a name within an open directory.
type visitor interface {
	// enter reports whether the entry is a directory to go into.
	enter(dir int, name string) bool
	// leave follows such a directory's entries, with any error that hid some of them.
	leave(dir int, name string, err error)
}

// A level is a directory whose entries are being visited.
type level struct {
	name string
	fd   int
	stat unix.Stat_t
	// pending have been read and not yet visited. The next batch is at offset.
	pending []string
	offset  int64
}

// walk visits name in dir, and all below it. It follows no symbolic link.
func walk(dir int, name string, v visitor) {
	levels := []*level{{fd: dir, pending: []string{name}}}
	buffer := make([]byte, batchBytes)
	for len(levels) > 1 || len(levels[0].pending) > 0 {
		top := levels[len(levels)-1]
		if len(top.pending) == 0 {
			if more, err := top.read(buffer); !more {
				levels = ascend(levels, v, err)
			}
			continue
		}
		next := top.pending[0]
		top.pending = top.pending[1:]
		if !v.enter(top.fd, next) {
			continue
		}
		child, err := openLevel(top.fd, next)
		if err != nil {
			v.leave(top.fd, next, err)
			continue
		}
		if len(levels) > openLevels {
			top.close()
		}
		levels = append(levels, child)
	}
}

// ascend leaves the deepest level. If a running pod has moved that directory, the
// way back is lost, and the walk goes on from the deepest level that is still open.
func ascend(levels []*level, v visitor, err error) []*level {
	last := len(levels) - 1
	if parent := levels[last-1]; parent.fd == closed {
		err = errors.Join(err, parent.reopen(levels[last].fd))
	}
	levels[last].close()
	for levels[last-1].fd == closed {
		last--
	}
	v.leave(levels[last-1].fd, levels[last].name, err)
	return levels[:last]
}

func openLevel(dir int, name string) (*level, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open", err)
	}
	l := &level{name: name, fd: fd}
	if err := unix.Fstat(fd, &l.stat); err != nil {
		l.close()
		return nil, os.NewSyscallError("stat", err)
	}
	return l, nil
}

func (l *level) read(buffer []byte) (more bool, err error) {
	n, err := unix.ReadDirent(l.fd, buffer)
	if err != nil || n == 0 {
		return false, os.NewSyscallError("getdents", err)
	}
	_, _, l.pending = unix.ParseDirent(buffer[:n], -1, nil)
	l.offset, err = unix.Seek(l.fd, 0, io.SeekCurrent)
	return err == nil, os.NewSyscallError("seek", err)
}

func (l *level) reopen(child int) error {
	found, err := openLevel(child, "..")
	if err != nil {
		return err
	}
	if found.stat.Dev != l.stat.Dev || found.stat.Ino != l.stat.Ino {
		found.close()
		return errors.New("a directory was moved meanwhile")
	}
	l.fd = found.fd
	_, err = unix.Seek(l.fd, l.offset, io.SeekStart)
	return os.NewSyscallError("seek", err)
}

func (l *level) close() {
	unix.Close(l.fd)
	l.fd = closed
}
