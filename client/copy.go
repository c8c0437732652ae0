package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// CopyOptions may be left zero.
type CopyOptions struct {
	// OnProgress hears how many bytes of the archive have been moved so far.
	OnProgress func(bytes int64)
	// OnSpecial hears of each local device, socket and named pipe. These are left out.
	OnSpecial func(name string)
	// OnOutsideLink hears of each symbolic link that is left out because it could lead out of the local target.
	// Without it, such a link gives ErrOutsideLink once all else is written.
	OnOutsideLink func(name string)
}

// CopyTo copies a local file or directory into a container that runs, or whose pod is kept. If remote is a directory, the copy goes
// into it, and otherwise it gets that name. A local path that ends in "/." stands for a directory's contents.
func (c *Client) CopyTo(ctx context.Context, pod commands.Get, container, local, remote string, options CopyOptions) error {
	resolved, err := filepath.EvalSymlinks(local)
	if err != nil {
		return err
	}
	dir, name, err := openPlace(resolved)
	if err != nil {
		return err
	}
	defer dir.Close()
	name = cmp.Or(name, filetree.Top)
	source := filetree.Walk(dir, name, filetree.WalkOptions{OnSpecial: options.OnSpecial})
	archive, feed := io.Pipe()
	var writer sync.WaitGroup
	defer writer.Wait()
	defer archive.Close()
	writer.Go(func() {
		counted := &countedWriter{Writer: feed, onProgress: options.OnProgress}
		feed.CloseWithError(session.WriteArchive(counted, source.Move(name, session.ArchiveName(filepath.ToSlash(local)))))
	})
	_, err = c.runSession(ctx, pod, Streams{Stdin: archive}, session.Spec{Kind: events.SessionCopyIn, Container: container, Path: remote})
	return err
}

// CopyFrom copies a file or directory out of a container, by the rules of CopyTo.
// Whatever the container sends, nothing is written outside the copy, and no link is made that leads out of it.
func (c *Client) CopyFrom(ctx context.Context, pod commands.Get, container, remote, local string, options CopyOptions) error {
	if local == "" {
		return errors.New("the local path is empty")
	}
	resolved, err := filepath.EvalSymlinks(local)
	if errors.Is(err, fs.ErrNotExist) {
		resolved, err = filepath.Clean(local), nil
	}
	if err != nil {
		return err
	}
	dir, name, err := openPlace(resolved)
	if err != nil {
		return err
	}
	defer dir.Close()
	ctx, cancel := context.WithCancel(ctx)
	archive, feed := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		streams := Streams{Stdout: &countedWriter{Writer: feed, onProgress: options.OnProgress}}
		_, err := c.runSession(ctx, pod, streams, session.Spec{Kind: events.SessionCopyOut, Container: container, Path: remote})
		feed.CloseWithError(err)
		ended <- err
	}()
	destination := session.Destination{Dir: dir, Name: name, WantsDir: session.WantsDir(filepath.ToSlash(local))}
	links, top := linkGuard{tell: options.OnOutsideLink}, session.ArchiveName(remote)
	err = destination.Unpack(links.confine(session.ReadArchive(archive), top), top)
	if err == nil {
		// The cell has the last word on whether the archive is whole.
		_, err = io.Copy(io.Discard, io.LimitReader(archive, session.MaxData))
	}
	cancel()
	archive.Close()
	if cause := <-ended; cause != nil && errors.Is(err, cause) {
		return cause // That it was met while reading an archive says nothing.
	}
	return cmp.Or(err, links.err)
}

// openPlace opens a directory, and gives no name. For any other path it opens the parent.
func openPlace(local string) (dir *os.Root, name string, err error) {
	if info, err := os.Stat(local); err != nil || !info.IsDir() {
		local, name = filepath.Dir(local), filepath.Base(local)
	}
	dir, err = os.OpenRoot(local)
	return dir, name, err
}

type countedWriter struct {
	io.Writer
	onProgress func(int64)
	written    int64
}

func (w *countedWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	w.written += int64(n)
	if w.onProgress != nil {
		w.onProgress(w.written)
	}
	return n, err
}
