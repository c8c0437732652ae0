//go:build !linux

package filelock

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

var errNotLinux = errors.New("containers and their images need Linux")

func setLock(*os.File, *unix.Flock_t) error { return errNotLinux }

func getLock(*os.File, *unix.Flock_t) error { return errNotLinux }
