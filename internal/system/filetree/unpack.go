package filetree

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

const copyBufferBytes = 256 << 10

// An Owner is a user and a group. Either may be -1, which leaves it as it is.
type Owner struct{ UID, GID int }

// UnpackOptions may be left zero.
type UnpackOptions struct {
	// Owner, if set, gets all that is made.
	Owner *Owner
	// SetTop gives the root itself the mode and the time of the entry Top.
	SetTop bool
	// SpareFiles refuses a directory where there is a file or a link, as cp does.
	SpareFiles bool
}

// Unpack writes a tree into root. Directories are merged, and a file or a link that is in the way is replaced.
// Each file appears whole or not at all.
func Unpack(root *os.Root, source Source, options UnpackOptions) error {
	u := &unpacker{
		UnpackOptions: options, open: []*level{{root: root, path: Top}},
		partial: ".cellactor-partial-" + rand.Text(), buffer: make([]byte, copyBufferBytes),
	}
	err := source(u.add)
	for len(u.open) > 0 {
		err = errors.Join(err, u.leave())
	}
	return err
}

type unpacker struct {
	UnpackOptions
	// open leads from the top to the directory of the last entry.
	open    []*level
	entries int
	partial string
	buffer  []byte
}

// A level is an open directory.
type level struct {
	root *os.Root
	path string
	// final is applied on leaving, because writes need the permission and would change the time.
	final *Entry
}

func (u *unpacker) last() *level { return u.open[len(u.open)-1] }

func (u *unpacker) add(entry Entry, content io.Reader) error {
	if err := entry.Check(); err != nil {
		return err
	}
	u.entries++
	if u.entries > MaxEntries {
		return ErrTooMany
	}
	if entry.Path == Top {
		if u.SetTop {
			u.open[0].final = &entry
		}
		return nil
	}
	if err := u.moveTo(path.Dir(entry.Path)); err != nil {
		return err
	}
	name := path.Base(entry.Path)
	if entry.Type == Dir {
		return about(entry.Path, u.enter(name, &entry))
	}
	return about(entry.Path, u.replace(name, entry, content))
}

func (u *unpacker) moveTo(dir string) error {
	for !Within(dir, u.last().path) {
		if err := u.leave(); err != nil {
			return err
		}
	}
	if u.last().path == dir {
		return nil
	}
	for _, name := range strings.Split(dir, "/")[len(u.open)-1:] {
		if err := u.enter(name, nil); err != nil {
			return about(path.Join(u.last().path, name), err)
		}
	}
	return nil
}

// enter opens a directory in the last level, and makes it if need be. The entry is nil for a directory that is only implied.
func (u *unpacker) enter(name string, entry *Entry) error {
	const ownerMayWrite = 0o700
	parent := u.last()
	info, err := parent.root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = u.makeDir(name)
	case err != nil:
	case !info.IsDir() && entry == nil:
		err = errors.New("a file or a link is in the place of this directory")
	case !info.IsDir() && u.SpareFiles:
		err = errors.New("cannot copy a directory over the file or link of this name")
	case !info.IsDir():
		if err = parent.root.Remove(name); err == nil {
			err = u.makeDir(name)
		}
	case info.Mode()&ownerMayWrite != ownerMayWrite:
		err = parent.root.Chmod(name, info.Mode()|ownerMayWrite)
		if entry == nil {
			entry = &Entry{Mode: info.Mode(), ModTime: info.ModTime()}
		}
	}
	if err != nil {
		return err
	}
	dir, err := openDir(parent.root, name)
	if err == nil {
		u.open = append(u.open, &level{root: dir, path: path.Join(parent.path, name), final: entry})
	}
	return err
}

func (u *unpacker) makeDir(name string) error {
	if err := u.last().root.Mkdir(name, 0o755); err != nil {
		return err
	}
	return u.own(name)
}

func (u *unpacker) own(name string) error {
	if u.Owner == nil {
		return nil
	}
	return u.last().root.Lchown(name, u.Owner.UID, u.Owner.GID)
}

func (u *unpacker) leave() error {
	left := u.last()
	u.open = u.open[:len(u.open)-1]
	if left.path != Top {
		defer left.root.Close()
	}
	if left.final == nil {
		return nil
	}
	if err := left.root.Chtimes(Top, time.Time{}, left.final.ModTime); err != nil {
		return about(left.path, err)
	}
	return about(left.path, left.root.Chmod(Top, left.final.Mode&ModeBits))
}

// replace renames a finished file into place, so that nothing is written through a link that had the name.
func (u *unpacker) replace(name string, entry Entry, content io.Reader) (err error) {
	dir := u.last().root
	if entry.Type == Symlink {
		err = u.makeLink(entry)
	} else {
		err = u.makeFile(entry, content)
	}
	if err == nil {
		err = u.own(u.partial)
	}
	if err == nil {
		err = dir.Rename(u.partial, name)
	}
	if err != nil {
		_ = dir.Remove(u.partial) // It may never have been made.
		if old, statErr := dir.Lstat(name); statErr == nil && old.IsDir() {
			err = errors.New("cannot copy a file over the directory of this name")
		}
	}
	return err
}

func (u *unpacker) makeLink(entry Entry) error {
	if err := u.last().root.Symlink(entry.Target, u.partial); err != nil {
		return err
	}
	return setLinkTime(u.last().root, u.partial, entry.ModTime)
}

func (u *unpacker) makeFile(entry Entry, content io.Reader) error {
	file, err := u.last().root.OpenFile(u.partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Hiding the file's ReadFrom keeps it from making a buffer of its own for each file.
	written, err := io.CopyBuffer(struct{ io.Writer }{file}, io.LimitReader(content, entry.Size), u.buffer)
	if err == nil && written < entry.Size {
		err = io.ErrUnexpectedEOF
	}
	if err := errors.Join(err, file.Chmod(entry.Mode&ModeBits), file.Close()); err != nil {
		return err
	}
	return u.last().root.Chtimes(u.partial, time.Time{}, entry.ModTime)
}
