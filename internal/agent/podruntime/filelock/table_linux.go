package filelock

import (
	"os"

	"golang.org/x/sys/unix"
)

func setLock(file *os.File, lock *unix.Flock_t) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, lock)
}

func getLock(file *os.File, lock *unix.Flock_t) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, lock)
}
