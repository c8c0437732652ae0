package filelock

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A Table is a file whose byte offsets stand for things that can be locked. Nothing is
// written, so it works on a full disk. Each opening of the file is a holder of its own.
type Table struct{ file *os.File }

// OpenTable opens a file with the flags of os.OpenFile. Only Take needs it to be writable.
func OpenTable(path string, flags int) (*Table, error) {
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	return &Table{file}, nil
}

// Share locks an offset beside other sharers. It reports false if somebody has taken it.
func (t *Table) Share(offset int64) (bool, error) { return t.set(unix.F_RDLCK, offset, 1) }

// Take locks an offset for this holder alone. It reports false if another holds it.
func (t *Table) Take(offset int64) (bool, error) { return t.set(unix.F_WRLCK, offset, 1) }

// Drop unlocks an offset.
func (t *Table) Drop(offset int64) { _, _ = t.set(unix.F_UNLCK, offset, 1) }

// Held reports whether another holder has any of so many offsets, from the first on.
func (t *Table) Held(first, count int64) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: first, Len: count}
	return count > 0 && getLock(t.file, &lock) == nil && lock.Type != unix.F_UNLCK
}

// Close unlocks everything. It is safe to repeat, and on nil.
func (t *Table) Close() {
	if t != nil {
		// A child between fork and exec shares the file, so closing is not enough.
		_, _ = t.set(unix.F_UNLCK, 0, 0)
		t.file.Close()
	}
}

func (t *Table) set(kind int16, first, count int64) (bool, error) {
	err := setLock(t.file, &unix.Flock_t{Type: kind, Start: first, Len: count})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	if err != nil {
		return false, &os.PathError{Op: "lock", Path: t.file.Name(), Err: err}
	}
	return true, nil
}
