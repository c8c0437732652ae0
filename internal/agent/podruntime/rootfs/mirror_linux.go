// Package rootfs reaches a container's files as the container sees them, while it runs and after its end.
// No path and no symbolic link leads from there to the node's own files.
package rootfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/cyphar/filepath-securejoin/pathrs-lite"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/system/filetree"
)

// kernelDirs are the kernel's in a container, and have no part in a mirror.
var kernelDirs = []string{"proc", "sys", "dev"}

// A Mirror is a copy of a container's mounts. Its devices and setuid bits have no effect.
type Mirror struct {
	// Dir is where it is mounted.
	Dir  string
	root *os.Root
	// hidden has the resolved paths of the mounts that were left out.
	hidden []string
	// forSaves says that the mirror is made before the start, and gives no file that changes while it is read.
	forSaves bool
}

// Mirror mounts a mirror in parent, for a container that runc has tried to start. It lacks a volume whose path is gone.
func (s *Sources) Mirror(parent string) (*Mirror, error) {
	return (&Mirror{}).mount(parent, s.root, s.mounts, nil)
}

// MirrorForSaves must come before the container starts. Its mounts then follow their directories through
// renames, as the container's do. It leaves out the mounts with the given destinations.
func (s *Sources) MirrorForSaves(parent string, without []string) (*Mirror, error) {
	root := s.root
	root.readOnly = false // Even a read-only root gets mount points.
	return (&Mirror{forSaves: true}).mount(parent, root, s.mounts, without)
}

func (m *Mirror) mount(parent string, root source, mounts []source, without []string) (_ *Mirror, err error) {
	if m.Dir, err = os.MkdirTemp(parent, "mirror."); err != nil {
		return nil, err
	}
	m.hidden = slices.Clone(kernelDirs)
	top, err := os.Open(m.Dir)
	if err == nil {
		defer top.Close()
		err = root.graft(top)
	}
	if err == nil {
		m.root, err = os.OpenRoot(m.Dir)
	}
	for _, mount := range mounts {
		if err == nil {
			err = m.add(mount, slices.Contains(without, mount.destination))
		}
	}
	if err != nil {
		_ = m.Close() // There may be nothing to unmount, and err says more.
		return nil, fmt.Errorf("mount the container's files: %w", err)
	}
	return m, nil
}

func (m *Mirror) add(mount source, hide bool) error {
	if m.forSaves {
		if err := m.makePoint(mount); err != nil {
			return fmt.Errorf("make the mount point %s: %w", mount.destination, err)
		}
	}
	point, name, err := m.open(mount.destination)
	if isAbsent(err) {
		return nil // It lies within a mount that is left out, or the container has moved it.
	}
	if err != nil {
		return err
	}
	defer point.Close()
	if hide || m.hides(name) {
		m.hidden = append(m.hidden, name)
		return nil
	}
	return mount.graft(point)
}

// makePoint makes what is missing of a mount's destination, as runc is about to.
func (m *Mirror) makePoint(mount source) error {
	full, err := securejoin.SecureJoin(m.Dir, mount.destination)
	if err != nil {
		return err
	}
	name := relative(strings.TrimPrefix(full, m.Dir))
	info, err := mount.file.Stat()
	if err != nil || m.hides(name) {
		return err
	}
	return m.makePath(name, info.IsDir())
}

func (m *Mirror) makePath(name string, isDir bool) error {
	if _, err := m.root.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := m.makePath(path.Dir(name), true); err != nil {
		return err
	}
	if !isDir {
		file, err := m.root.OpenFile(name, os.O_CREATE|unix.O_NONBLOCK, 0o644)
		if err != nil {
			return err
		}
		return file.Close()
	}
	if err := m.root.Mkdir(name, 0o755); errors.Is(err, fs.ErrExist) {
		return nil // Another container has the same volume.
	} else if err != nil {
		return err
	}
	// The umask must not keep the container's user out, and a setgid bit that was inherited stays.
	made, err := m.root.Lstat(name)
	if err != nil {
		return err
	}
	return m.root.Chmod(name, made.Mode()|0o755)
}

// Close unmounts the mirror, if there is one, and never removes a file that it shows.
func (m *Mirror) Close() error {
	if m == nil {
		return nil
	}
	if m.root != nil {
		m.root.Close()
	}
	return errors.Join(os.NewSyscallError("unmount", unix.Unmount(m.Dir, unix.MNT_DETACH)), os.Remove(m.Dir))
}

// open follows symbolic links as the container would, and also gives the path from the root that has none.
func (m *Mirror) open(name string) (file *os.File, resolved string, err error) {
	top, err := m.root.Open(filetree.Top)
	if err != nil {
		return nil, "", err
	}
	defer top.Close()
	if file, err = pathrs.OpenatInRoot(top, name); err != nil {
		return nil, "", err
	}
	outer, outerErr := os.Readlink(fmt.Sprint("/proc/self/fd/", top.Fd()))
	inner, innerErr := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd()))
	if outerErr != nil || innerErr != nil || !filetree.Within(inner, outer) {
		file.Close()
		return nil, "", errors.New("it has been moved")
	}
	return file, relative(inner[len(outer):]), nil
}

// resolve gives a path for m.root, which keeps it inside whatever is swapped afterwards.
func (m *Mirror) resolve(name string) (string, error) {
	if m.hides(relative(name)) {
		return "", hiddenError(name)
	}
	file, resolved, err := m.open(name)
	if isAbsent(err) {
		return "", absentError(name)
	}
	if errno, is := errors.AsType[unix.Errno](err); is {
		err = errno // The rest would name the node's own paths.
	}
	if err != nil {
		return "", fmt.Errorf("%q: %w", name, err)
	}
	file.Close()
	if m.hides(resolved) {
		return "", hiddenError(name)
	}
	return resolved, nil
}

func (m *Mirror) hides(name string) bool {
	return slices.ContainsFunc(m.hidden, func(dir string) bool { return filetree.Within(name, dir) })
}

func relative(name string) string { return path.Join(filetree.Top, path.Join("/", name)) }

func isAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) }

type absentError string

func (e absentError) Error() string {
	return fmt.Sprintf("%q does not exist in the container", string(e))
}
func (absentError) Unwrap() error { return fs.ErrNotExist }

func hiddenError(name string) error {
	if slices.ContainsFunc(kernelDirs, func(dir string) bool { return filetree.Within(relative(name), dir) }) {
		return fmt.Errorf("%q is in /proc, /sys or /dev, whose files are never copied or saved", name)
	}
	return fmt.Errorf("%q leads into /proc, /sys, /dev or a Secret, ConfigMap or projected volume, whose files are never saved", name)
}
