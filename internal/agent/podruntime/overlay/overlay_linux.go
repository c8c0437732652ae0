// Package overlay stacks directories into one file system.
package overlay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/agent/podruntime/thread"
)

// A Mount is a stack of read-only layers under a writable one.
type Mount struct {
	// Root is where the stack shows.
	Root string
	// Changes holds what was written, and can serve as a layer once unmounted.
	Changes string
}

// New mounts layers, lowest first, keeping all that it needs in dir. Nothing
// written to the mount is synced to disk.
func New(dir string, layers []string, rootless bool) (Mount, error) {
	m := Mount{Root: filepath.Join(dir, "root"), Changes: filepath.Join(dir, "changes")}
	// No directory here may be named "empty": package image knows the first release's containers by that.
	work, bottom := filepath.Join(dir, "work"), filepath.Join(dir, "bottom")
	for _, path := range []string{m.Root, m.Changes, work, bottom} {
		if err := errors.Join(os.MkdirAll(path, 0o700), os.Chmod(path, 0o755)); err != nil {
			return Mount{}, err
		}
	}
	if len(layers) == 0 {
		layers = []string{bottom}
	}

	// Options must fit a page and cannot hold commas or colons, so directories
	// are named by descriptor, from within /proc/self/fd.
	var names []string
	for _, path := range append([]string{m.Changes, work}, layers...) {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return Mount{}, &os.PathError{Op: "open", Path: path, Err: err}
		}
		defer unix.Close(fd)
		names = append(names, strconv.Itoa(fd))
	}
	slices.Reverse(names[2:])
	options := fmt.Sprintf("upperdir=%s,workdir=%s,lowerdir=%s,index=off", names[0], names[1], strings.Join(names[2:], ":"))
	if rootless {
		options += ",userxattr"
	} else {
		options += ",metacopy=off,redirect_dir=off"
	}

	err := thread.Disposable(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		if err := unix.Chdir("/proc/self/fd"); err != nil {
			return err
		}
		// Unless it is volatile, unmounting syncs the whole disk beneath.
		err := unix.Mount("overlay", m.Root, "overlay", 0, options+",volatile")
		if errors.Is(err, unix.EINVAL) { // before Linux 5.10
			err = unix.Mount("overlay", m.Root, "overlay", 0, options)
		}
		return err
	})
	if err != nil {
		return Mount{}, fmt.Errorf("mount an overlay of %d layers in %s: %w", len(layers), dir, err)
	}
	return m, nil
}

// Unmount leaves the directories in place.
func (m Mount) Unmount() error {
	if err := unix.Unmount(m.Root, unix.MNT_DETACH); err != nil {
		return &os.PathError{Op: "unmount", Path: m.Root, Err: err}
	}
	return nil
}
