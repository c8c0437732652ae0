package filetree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

// WalkOptions may be left zero.
type WalkOptions struct {
	// Skip leaves out an entry, and all below it. It is asked about a directory before any of that directory's entries.
	Skip func(name string, info fs.FileInfo) (bool, error)
	// OnSpecial hears of each device, socket and named pipe. These are left out.
	OnSpecial func(name string)
	// Steady gives ErrChanged for a file that was written while it was read. Without it, only one that shrinks does.
	Steady bool
}

// Walk gives the entry called name in root, and all below it, in the order of their names.
// The paths start with name, which may be Top. An entry below it that vanishes meanwhile is left out.
func Walk(root *os.Root, name string, options WalkOptions) Source {
	return func(sink Sink) error { return walker{options, sink, name}.visit(root, name, name) }
}

type walker struct {
	WalkOptions
	sink Sink
	top  string
}

// unreadable is about an entry that has not gone to the sink.
func (w walker) unreadable(full string, err error) error {
	if full != w.top && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return about(full, err)
}

// visit takes the entry's name in dir, and its path in the tree.
func (w walker) visit(dir *os.Root, name, full string) error {
	info, err := dir.Lstat(name)
	if err != nil {
		return w.unreadable(full, err)
	}
	if w.Skip != nil {
		if skip, err := w.Skip(full, info); skip || err != nil {
			return err
		}
	}
	entry := Entry{Path: full, Type: Dir, Mode: info.Mode() & ModeBits, ModTime: info.ModTime()}
	if err := entry.Check(); err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		return w.visitDir(dir, name, entry)
	case 0:
		return w.visitFile(dir, name, entry)
	case fs.ModeSymlink:
		entry.Type = Symlink
		if entry.Target, err = dir.Readlink(name); err != nil {
			return w.unreadable(full, err)
		}
		return w.sink(entry, noContent{})
	}
	if w.OnSpecial != nil {
		w.OnSpecial(full)
	}
	return nil
}

func (w walker) visitDir(parent *os.Root, name string, entry Entry) error {
	dir, err := openDir(parent, name)
	if err != nil {
		return w.unreadable(entry.Path, err)
	}
	defer dir.Close()
	names, err := namesIn(dir)
	if err != nil {
		return w.unreadable(entry.Path, err)
	}
	if err := w.sink(entry, noContent{}); err != nil {
		return err
	}
	for _, child := range names {
		if err := w.visit(dir, child, path.Join(entry.Path, child)); err != nil {
			return err
		}
	}
	return nil
}

// openDir fails at once if name has become a named pipe, for which a plain open would wait.
func openDir(parent *os.Root, name string) (*os.Root, error) { return parent.OpenRoot(name + "/.") }

func namesIn(dir *os.Root) ([]string, error) {
	listing, err := dir.Open(Top)
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	names, err := listing.Readdirnames(MaxEntries + 1)
	if len(names) > MaxEntries {
		return nil, ErrTooMany
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.Sort(names)
	return names, nil
}

func (w walker) visitFile(dir *os.Root, name string, entry Entry) error {
	// Running code may have put a named pipe in the file's place.
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return w.unreadable(entry.Path, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return about(entry.Path, err)
	}
	if !info.Mode().IsRegular() {
		return about(entry.Path, ErrChanged)
	}
	entry.Type, entry.Size = File, info.Size()
	if err := w.sink(entry, &exactReader{file: file, path: entry.Path, left: entry.Size}); err != nil || !w.Steady {
		return err
	}
	after, err := file.Stat()
	if err == nil && (after.Size() != info.Size() || !after.ModTime().Equal(info.ModTime())) {
		err = ErrChanged
	}
	return about(entry.Path, err)
}

var (
	// ErrTooMany refuses a tree that has more than MaxEntries.
	ErrTooMany = fmt.Errorf("there are more than %d files and directories", MaxEntries)
	// ErrChanged says that what was read of a file may be cut or torn.
	ErrChanged = errors.New("the file changed while it was read")
)

// An exactReader gives as many bytes as the entry has promised, or an error.
type exactReader struct {
	file *os.File
	path string
	left int64
}

func (r *exactReader) Read(buffer []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	n, err := r.file.Read(buffer[:min(int64(len(buffer)), r.left)])
	r.left -= int64(n)
	if errors.Is(err, io.EOF) {
		err = ErrChanged
	}
	return n, about(r.path, err)
}

// FileOf gives the open file behind the content that Walk has given a sink, and nil for any other reader.
func FileOf(content io.Reader) *os.File {
	if r, is := content.(*exactReader); is {
		return r.file
	}
	return nil
}

type noContent struct{}

func (noContent) Read([]byte) (int, error) { return 0, io.EOF }

// about names an entry by its path in the tree, since the system's error has only the last part of it.
func about(name string, err error) error {
	if err == nil {
		return nil
	}
	if onPath, is := errors.AsType[*fs.PathError](err); is {
		err = onPath.Err
	} else if onLink, is := errors.AsType[*os.LinkError](err); is {
		err = onLink.Err
	}
	return fmt.Errorf("%q: %w", name, err)
}
