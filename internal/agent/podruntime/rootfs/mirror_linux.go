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

	"github.com/cyphar/filepath-securejoin/pathrs-lite"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/agent/podruntime/runc"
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
}

// New mounts a mirror in parent, for a container that runc has started. It leaves out the mounts with the given destinations.
func New(parent string, config runc.Config, without []string) (_ *Mirror, err error) {
	dir, err := os.MkdirTemp(parent, "mirror.")
	if err != nil {
		return nil, err
	}
	top, err := os.Open(dir)
	if err == nil {
		defer top.Close()
		err = graft(config.Root, top, config.Security.ReadOnlyRoot)
	}
	m := &Mirror{Dir: dir, hidden: slices.Clone(kernelDirs)}
	if err == nil {
		m.root, err = os.OpenRoot(dir)
	}
	for _, mount := range config.Mounts {
		if err == nil {
			err = m.add(mount, slices.Contains(without, mount.Destination))
		}
	}
	if err != nil {
		_ = m.Close() // There may be nothing to unmount, and err says more.
		return nil, fmt.Errorf("mount the container's files: %w", err)
	}
	return m, nil
}

func (m *Mirror) add(mount specs.Mount, hide bool) error {
	point, name, err := m.open(mount.Destination)
	if isAbsent(err) {
		return nil // It lies within a mount that is left out.
	}
	if err != nil {
		return err
	}
	defer point.Close()
	if hide || m.hides(name) {
		m.hidden = append(m.hidden, name)
		return nil
	}
	return graft(mount.Source, point, slices.Contains(mount.Options, "ro"))
}

// graft goes by descriptors, since a running container can change what a path means.
func graft(source string, point *os.File, readOnly bool) error {
	clone, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return callError("open_tree", err)
	}
	defer unix.Close(clone)
	if err := unix.MoveMount(clone, "", int(point.Fd()), "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH); err != nil {
		return callError("move_mount", err)
	}
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOSUID, Propagation: unix.MS_PRIVATE}
	if readOnly {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	return callError("mount_setattr", unix.MountSetattr(clone, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes))
}

func callError(call string, err error) error {
	if errors.Is(err, unix.ENOSYS) {
		return errors.New("that needs Linux 5.12")
	}
	return os.NewSyscallError(call, err)
}

// Close unmounts the mirror, and never removes a file that it shows.
func (m *Mirror) Close() error {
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
