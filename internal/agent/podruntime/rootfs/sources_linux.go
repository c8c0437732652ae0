package rootfs

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/agent/podruntime/runc"
)

// Sources are the node's directories and files that a container is made of. They are held open and have no paths,
// since one may lie inside another, where the container can put a link to the node's own files in its place.
type Sources struct {
	root   source
	mounts []source
}

type source struct {
	file        *os.File
	destination string
	readOnly    bool
	// propagation lets a mirror see the later mounts that the container sees. None ever goes the other way.
	propagation uint64
}

// OpenSources must come before the container starts.
func OpenSources(config runc.Config) (*Sources, error) {
	root, err := os.OpenFile(config.Root, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	s := &Sources{root: source{file: root, readOnly: config.Security.ReadOnlyRoot, propagation: unix.MS_PRIVATE}}
	for _, mount := range config.Mounts {
		file, err := os.OpenFile(mount.Source, unix.O_PATH, 0)
		if err != nil {
			s.Close()
			return nil, err
		}
		opened := source{file, mount.Destination, slices.Contains(mount.Options, "ro"), unix.MS_PRIVATE}
		if slices.Contains(mount.Options, "rslave") || slices.Contains(mount.Options, "rshared") {
			opened.propagation = unix.MS_SLAVE
		}
		s.mounts = append(s.mounts, opened)
	}
	return s, nil
}

// Close is safe on nil, and leaves the mirrors as they are.
func (s *Sources) Close() {
	if s == nil {
		return
	}
	s.root.file.Close()
	for _, mount := range s.mounts {
		mount.file.Close()
	}
}

// mountSetattr is a variable so that a test can stand in for an old kernel.
var mountSetattr = unix.MountSetattr

// graft mounts a copy of the source on a point.
func (s source) graft(point *os.File) error {
	clone, err := unix.OpenTree(int(s.file.Fd()), "", unix.AT_EMPTY_PATH|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return os.NewSyscallError("open_tree", err)
	}
	defer unix.Close(clone)
	if err := unix.MoveMount(clone, "", int(point.Fd()), "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH); err != nil {
		return os.NewSyscallError("move_mount", err)
	}
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOSUID, Propagation: s.propagation}
	if s.readOnly {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	err = mountSetattr(clone, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes)
	if errors.Is(err, unix.ENOSYS) {
		return os.NewSyscallError("mount", s.remount(clone))
	}
	return os.NewSyscallError("mount_setattr", err)
}

// remount is for kernels before 5.12. The mounts inside a hostPath keep their flags, as they do in the container.
func (s source) remount(mount int) error {
	var system unix.Statfs_t
	if err := unix.Fstatfs(mount, &system); err != nil {
		return err
	}
	// A user namespace may not lift a restriction that the source has.
	flags := uintptr(unix.MS_REMOUNT | unix.MS_BIND | unix.MS_NODEV | unix.MS_NOSUID)
	if s.readOnly || system.Flags&unix.ST_RDONLY != 0 {
		flags |= unix.MS_RDONLY
	}
	if system.Flags&unix.ST_NOEXEC != 0 {
		flags |= unix.MS_NOEXEC
	}
	target := fmt.Sprint("/proc/self/fd/", mount)
	if err := unix.Mount("", target, "", unix.MS_REC|uintptr(s.propagation), ""); err != nil {
		return err
	}
	return unix.Mount("", target, "", flags, "")
}
