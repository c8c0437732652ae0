package session

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/cellactor/cellactor/internal/system/filetree"
)

// A copy is a stream like an exec's. Its tar archive is the input of a copy-in, or the output of a copy-out.

// ErrCutShort says that an archive lacks its end.
var ErrCutShort = errors.New("the copy was cut short")

// ArchiveName is the name under which a path is in its archive. It is filetree.Top if only a directory's contents are meant.
func ArchiveName(source string) string {
	if name := path.Base(source); name != "/" && name != ".." {
		return name
	}
	return filetree.Top
}

// ReadArchive is filetree.ReadTar, but fails unless the archive has the two empty blocks that end one.
func ReadArchive(from io.Reader) filetree.Source {
	return filetree.ReadTar(filetree.Endless(from, ErrCutShort))
}

// WriteArchive is filetree.WriteTar, in pieces that are worth a message.
func WriteArchive(to io.Writer, source filetree.Source) error {
	buffered := bufio.NewWriterSize(to, MaxData)
	if err := filetree.WriteTar(buffered, source); err != nil {
		return err
	}
	return buffered.Flush()
}

// A Destination is where a copy goes, with no symbolic link left in it.
type Destination struct {
	// Dir exists.
	Dir *os.Root
	// Name is empty if the user named Dir, which then takes the archive as it is.
	// Otherwise the archive must have one file or directory at its top, which gets this name in Dir.
	Name string
	// WantsDir says that the user's path ended in a slash.
	WantsDir bool
	Owner    *filetree.Owner
}

// WantsDir reports whether a path can only be a directory's.
func WantsDir(name string) bool { return strings.HasSuffix(name, "/") || strings.HasSuffix(name, "/.") }

// Unpack takes an archive that may be hostile. Unless top is empty, all entries must lie within that name.
func (d Destination) Unpack(archive filetree.Source, top string) error {
	name, options := cmp.Or(d.Name, top), filetree.UnpackOptions{Owner: d.Owner, SpareFiles: true}
	if name == "" || name == filetree.Top {
		return filetree.Unpack(d.Dir, archive, options)
	}
	entries := 0
	placed := func(sink filetree.Sink) error {
		return archive(func(entry filetree.Entry, content io.Reader) error {
			first, _, _ := strings.Cut(entry.Path, "/")
			top = cmp.Or(top, first)
			if !filetree.Within(entry.Path, top) {
				return fmt.Errorf("the archive has %q beside %q, and only one of them can become %q", entry.Path, top, name)
			}
			if top != filetree.Top {
				entry.Path = entry.Path[len(top):]
			}
			entry.Path = path.Join(name, entry.Path)
			if entry.Path == name {
				if err := d.checkTop(entry); err != nil {
					return err
				}
			}
			entries++
			return sink(entry, content)
		})
	}
	if err := filetree.Unpack(d.Dir, placed, options); err != nil || entries > 0 {
		return err
	}
	return errors.New("the archive is empty")
}

func (d Destination) checkTop(entry filetree.Entry) error {
	old, err := d.Dir.Lstat(entry.Path)
	switch isDir := entry.Type == filetree.Dir; {
	case entry.Type == filetree.Symlink:
		return fmt.Errorf("the archive would make %q a symbolic link", entry.Path)
	case !isDir && d.WantsDir && d.Name != "":
		return fmt.Errorf("there is no directory %q to put the file in", entry.Path)
	case err == nil && isDir && !old.IsDir():
		return fmt.Errorf("cannot copy a directory over the file %q", entry.Path)
	case err == nil && !isDir && old.IsDir():
		return fmt.Errorf("cannot copy a file over the directory %q", entry.Path)
	}
	return nil
}
