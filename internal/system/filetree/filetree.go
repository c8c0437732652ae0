// Package filetree reads and writes trees of files as streams of entries. A stream may come from
// untrusted code, so every write goes through an os.Root, and no link is ever followed.
package filetree

import (
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"
)

// The limits of a tree.
const (
	MaxEntries   = 2_000_000
	MaxDepth     = 512
	MaxPathBytes = 4096
)

// ModeBits are the bits that an entry keeps. Setuid and setgid would lend a stranger's program the rights of its new owner.
const ModeBits = fs.ModePerm | fs.ModeSticky

// Top is the path of the directory that holds a tree.
const Top = "."

// A Type is a kind of entry.
type Type byte

// The types. A file with several names is a File under each of them.
const (
	File    Type = 'f'
	Dir     Type = 'd'
	Symlink Type = 'l'
)

// An Entry is a file, a directory or a symbolic link.
type Entry struct {
	// Path is relative and clean, and has slashes. It need not be UTF-8.
	Path    string
	Type    Type
	Mode    fs.FileMode
	ModTime time.Time
	// Size is that of a File, and Target that of a Symlink.
	Size   int64
	Target string
}

// A Sink takes an entry. The content has Size bytes, and is valid only during the call.
type Sink func(entry Entry, content io.Reader) error

// A Source gives its entries to a sink, each directory before what it holds. It may leave a directory's own entry out.
type Source func(Sink) error

// Check refuses an entry that no tree may have.
func (e Entry) Check() error {
	switch {
	case len(e.Path) > MaxPathBytes || len(e.Target) > MaxPathBytes:
		return fmt.Errorf("the path %.80q… or its target is longer than %d bytes", e.Path, MaxPathBytes)
	case e.Path != path.Clean(e.Path) || path.IsAbs(e.Path) || Within(e.Path, "..") || strings.ContainsRune(e.Path, 0):
		return fmt.Errorf("the path %q does not stay inside its tree", e.Path)
	case strings.Count(e.Path, "/") >= MaxDepth:
		return fmt.Errorf("the path %.80q… is more than %d directories deep", e.Path, MaxDepth)
	case e.Type != File && e.Type != Dir && e.Type != Symlink, e.Size < 0, e.Size > 0 && e.Type != File, e.Path == Top && e.Type != Dir:
		return fmt.Errorf("%q is not a file, a directory or a symbolic link", e.Path)
	}
	return nil
}

// Within reports whether a path is dir, or lies below it.
func Within(name, dir string) bool {
	rest, found := strings.CutPrefix(name, dir)
	return dir == Top || found && (rest == "" || rest[0] == '/')
}

// Concat gives the entries of one source after another.
func Concat(sources ...Source) Source {
	return func(sink Sink) error {
		for _, source := range sources {
			if err := source(sink); err != nil {
				return err
			}
		}
		return nil
	}
}

// Move gives only the entries within from, and puts to in its place in their paths.
func (source Source) Move(from, to string) Source {
	return func(sink Sink) error {
		return source(func(entry Entry, content io.Reader) error {
			if err := entry.Check(); err != nil || !Within(entry.Path, from) {
				return err
			}
			if from != Top {
				entry.Path = entry.Path[len(from):]
			}
			entry.Path = path.Join(to, Top, "./"+entry.Path)
			return sink(entry, content)
		})
	}
}
