package tree

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Remove is os.RemoveAll for a tree of any depth, whatever its modes and attributes.
// It fails rather than reach through a mount, which may show the machine's own files.
func Remove(path string) error {
	parent, err := os.Open(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	dir := int(parent.Fd())
	// Some file systems skip entries of a directory that shrinks while it is read.
	for {
		r := remover{outside: dir}
		walk(dir, filepath.Base(path), &r)
		if r.err == nil {
			return nil
		}
		if !r.progressed {
			return &os.PathError{Op: "remove", Path: path, Err: r.err}
		}
	}
}

// Empty removes all that is in a directory.
func Empty(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = cmp.Or(Remove(filepath.Join(dir, entry.Name())), err)
	}
	return err
}

type remover struct {
	// outside is the directory that holds the tree. Its permissions are left alone.
	outside    int
	progressed bool
	// err is the first error, which mostly causes the later ones.
	err error
}

func (r *remover) enter(dir int, name string) bool {
	err := unlink(dir, name)
	if errors.Is(err, fs.ErrPermission) {
		if dir != r.outside {
			unprotect(dir, ".")
		}
		unprotect(dir, name)
		err = unlink(dir, name)
	}
	if !errors.Is(err, unix.ENOTEMPTY) && !errors.Is(err, unix.EEXIST) {
		r.note(err)
		return false
	}
	if unix.Faccessat(dir, name, unix.R_OK|unix.W_OK|unix.X_OK, 0) != nil {
		unprotect(dir, name)
	}
	return true
}

func (r *remover) leave(dir int, name string, err error) {
	if err == nil {
		err = unlink(dir, name)
	}
	r.note(err)
}

func (r *remover) note(err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		r.progressed = r.progressed || err == nil
		r.err = cmp.Or(r.err, err)
	}
}

// unlink removes a file or an empty directory. For a mount point it gives EBUSY.
func unlink(dir int, name string) error {
	err := unix.Unlinkat(dir, name, 0)
	if !errors.Is(err, unix.EISDIR) && !errors.Is(err, unix.EPERM) {
		return err
	}
	if dirErr := unix.Unlinkat(dir, name, unix.AT_REMOVEDIR); !errors.Is(dirErr, unix.ENOTDIR) {
		return dirErr
	}
	return err
}

// unprotect lifts what it can of an entry's protection. The next try shows whether that was enough.
func unprotect(dir int, name string) {
	var stat unix.Stat_t
	if unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		clearAttributes(dir, name)
	case unix.S_IFDIR:
		clearAttributes(dir, name)
		_ = unix.Fchmodat(dir, name, 0o700, 0)
	}
}
