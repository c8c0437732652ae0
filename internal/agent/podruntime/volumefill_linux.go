package podruntime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/agent/podruntime/tree"
	"github.com/cellactor/cellactor/internal/system/disk"
)

const (
	// fillStepBytes is how much is copied between two looks at the disk and the context.
	fillStepBytes = 1 << 20
	// maxXattrBytes is the kernel's limit on an attribute's value, and on the list of names.
	maxXattrBytes = 64 << 10
)

// A volumeFiller copies an image's directories for one container. The libraries' copies cannot be stopped midway.
type volumeFiller struct {
	// limit is 0 if there is none.
	limit, used int64
	space       func() (disk.Space, error)
}

type inode struct{ device, number uint64 }

func inodeOf(stat *unix.Stat_t) inode { return inode{stat.Dev, stat.Ino} }

// fill makes dir as a copy of from, which nothing may change meanwhile.
func (f *volumeFiller) fill(ctx context.Context, dir, from string) error {
	size, err := sizeOfCopy(ctx, from)
	if err != nil {
		return err
	}
	f.used += size
	if f.limit > 0 && f.used > f.limit {
		return fmt.Errorf("the image's volumes need at least %d bytes, and the container's limit on ephemeral-storage is %d", f.used, f.limit)
	}
	if err := f.mayWrite(ctx, size); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	return f.copy(ctx, dir, from, map[inode]string{})
}

// sizeOfCopy is not tree.Measure, which stays on one device: an overlay may show another for each layer.
func sizeOfCopy(ctx context.Context, dir string) (size int64, err error) {
	seen := map[inode]bool{}
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err := errors.Join(err, ctx.Err(), unix.Lstat(path, &stat)); err != nil {
			return err
		}
		if stat.Nlink > 1 && !entry.IsDir() {
			if seen[inodeOf(&stat)] {
				return nil
			}
			seen[inodeOf(&stat)] = true
		}
		size += tree.UsageOf(&stat).Bytes
		return nil
	})
	return size, err
}

func (f *volumeFiller) mayWrite(ctx context.Context, bytes int64) error {
	space, err := f.space()
	if err == nil && (space.RoomForNew() < bytes || space.ShortOfInodes()) {
		err = fmt.Errorf("the disk has no room for it: %d MiB, and some inodes, must stay free", space.Threshold()>>20)
	}
	return errors.Join(ctx.Err(), err)
}

// copy notes in linked the first copy of each file that has several names.
func (f *volumeFiller) copy(ctx context.Context, to, from string, linked map[inode]string) error {
	var stat unix.Stat_t
	err := errors.Join(f.mayWrite(ctx, 0), unix.Lstat(from, &stat))
	if err != nil {
		return err
	}
	kind := stat.Mode & unix.S_IFMT
	if kind != unix.S_IFDIR && stat.Nlink > 1 {
		if first, ok := linked[inodeOf(&stat)]; ok {
			return os.Link(first, to)
		}
		linked[inodeOf(&stat)] = to
	}
	switch kind {
	case unix.S_IFDIR:
		err = f.copyDir(ctx, to, from, linked)
	case unix.S_IFREG:
		err = f.copyFile(ctx, to, from, stat.Size)
	case unix.S_IFLNK:
		var target string
		if target, err = os.Readlink(from); err == nil {
			err = os.Symlink(target, to)
		}
	default:
		err = os.NewSyscallError("mknod", unix.Mknod(to, stat.Mode, int(stat.Rdev)))
	}
	if err != nil {
		return err
	}
	return copyAttributes(to, from, &stat)
}

func (f *volumeFiller) copyDir(ctx context.Context, to, from string, linked map[inode]string) error {
	entries, err := os.ReadDir(from)
	if err := errors.Join(err, os.Mkdir(to, 0o700)); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := f.copy(ctx, filepath.Join(to, entry.Name()), filepath.Join(from, entry.Name()), linked); err != nil {
			return err
		}
	}
	return nil
}

func (f *volumeFiller) copyFile(ctx context.Context, to, from string, size int64) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	for ; size > 0 && err == nil; size -= fillStepBytes {
		step := min(size, fillStepBytes)
		if err = f.mayWrite(ctx, step); err == nil {
			_, err = io.CopyN(target, source, step)
		}
	}
	return errors.Join(err, target.Close())
}

// copyAttributes sets the owner first, since that clears setuid bits and capabilities.
func copyAttributes(to, from string, stat *unix.Stat_t) error {
	if err := os.Lchown(to, int(stat.Uid), int(stat.Gid)); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFLNK {
		if err := unix.Chmod(to, stat.Mode&^unix.S_IFMT); err != nil {
			return os.NewSyscallError("chmod", err)
		}
	}
	copyXattrs(to, from)
	times := []unix.Timespec{stat.Atim, stat.Mtim}
	return os.NewSyscallError("utimensat", unix.UtimesNanoAt(unix.AT_FDCWD, to, times, unix.AT_SYMLINK_NOFOLLOW))
}

// copyXattrs leaves out an attribute that cannot be set, as when the layers were unpacked.
func copyXattrs(to, from string) {
	if size, err := unix.Llistxattr(from, nil); err != nil || size == 0 {
		return
	}
	buffer := make([]byte, maxXattrBytes)
	size, err := unix.Llistxattr(from, buffer)
	if err != nil {
		return
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if size, err := unix.Lgetxattr(from, name, buffer); err == nil && name != "security.selinux" {
			_ = unix.Lsetxattr(to, name, buffer[:size], 0)
		}
	}
}
