package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// DownloadOptions may be left zero.
type DownloadOptions struct {
	Namespace string
	// Path is the part of the tree that is wanted, with or without a slash in front. It is empty for all.
	Path string
	// Rename makes the target that part itself, be it a file or a directory.
	// Without it, the target is a directory in which the files keep their whole paths.
	Rename bool
	// OnProgress is called by one goroutine at a time.
	OnProgress func(Progress)
	// OnOutsideLink hears of each symbolic link that is left out because it could lead out of the local target.
	// Without it, such a link gives ErrOutsideLink once all else is written.
	OnOutsideLink func(name string)
}

var errFound = errors.New("found")

// Download writes a stored tree, or a part of it, to a local target. It writes nothing outside the target, and makes no link
// that leads out of it. A Path that the tree lacks is refused as NotFound.
func (c *Client) Download(ctx context.Context, tree events.Tree, target string, options DownloadOptions) error {
	remote, err := c.filesOf(ctx, options.Namespace, tree.Scope)
	if err != nil {
		return err
	}
	part := path.Join(filetree.Top, path.Clean("/"+options.Path))
	kind, from, to := filetree.Dir, int64(0), tree.Size
	if part != filetree.Top {
		found, offset := false, int64(0)
		err := remote.List(ctx, tree, func(entry FileEntry) error {
			if filetree.Within(entry.Path, part) {
				if !found && entry.Path == part {
					kind = entry.Type
				}
				if !found {
					found, from = true, offset
				}
				to = offset + entry.Size
			}
			offset += entry.Size
			return nil
		})
		if err != nil {
			return err
		}
		if !found {
			return commands.Refuse(commands.NotFound, "the files have no %q", options.Path)
		}
	}
	remote.OnProgress = counting(&Progress{Total: to - from}, options.OnProgress)
	source := remote.OpenPart(ctx, tree, from, to)
	switch {
	case !options.Rename:
		return unpackInto(target, source.Move(part, part), options.OnOutsideLink)
	case kind == filetree.Dir:
		return unpackInto(target, source.Move(part, filetree.Top), options.OnOutsideLink)
	case kind == filetree.Symlink:
		return fmt.Errorf("%q is a symbolic link, which is only downloaded into a directory", options.Path)
	}
	if info, err := os.Stat(target); err == nil && info.IsDir() || strings.HasSuffix(target, "/") {
		target = filepath.Join(target, path.Base(part))
	}
	return unpackInto(filepath.Dir(target), onlyFile(source, part, filepath.Base(target)), options.OnOutsideLink)
}

func unpackInto(dir string, source filetree.Source, onOutsideLink func(string)) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	links := linkGuard{tell: onOutsideLink}
	err = filetree.Unpack(root, links.confine(source, filetree.Top), filetree.UnpackOptions{})
	return cmp.Or(err, links.err)
}

// onlyFile stops at the file, so that a later entry of the same path cannot replace it.
func onlyFile(source filetree.Source, part, name string) filetree.Source {
	return func(sink filetree.Sink) error {
		err := source(func(entry FileEntry, content io.Reader) error {
			if entry.Path != part || entry.Type != filetree.File {
				return nil
			}
			entry.Path = name
			return cmp.Or(sink(entry, content), errFound)
		})
		if errors.Is(err, errFound) {
			return nil
		}
		return err
	}
}
