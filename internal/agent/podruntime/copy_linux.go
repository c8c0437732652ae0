package podruntime

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/rootfs"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

var errCopyEnded = errors.New("the pod ended during the copy")

// CopyIn implements workload.Access.
func (r *Runtime) CopyIn(ctx context.Context, claim events.Claim, container, name string, archive io.Reader) error {
	return r.visit(ctx, claim, container, func(ctx context.Context, run *run, mirror *rootfs.Mirror) error {
		// The pipe keeps a silent user from holding up the pod's removal.
		from, feed := io.Pipe()
		defer from.Close()
		defer context.AfterFunc(ctx, func() { feed.CloseWithError(errCopyEnded) })()
		go func() {
			_, err := io.Copy(feed, archive)
			feed.CloseWithError(err)
		}()
		user := run.bundle.config.User
		source := run.pod.withinDisk(ctx, session.ReadArchive(from))
		return mirror.Write(run.absolute(name), source, filetree.Owner{UID: int(user.UID), GID: int(user.GID)})
	})
}

// CopyOut implements workload.Access.
func (r *Runtime) CopyOut(ctx context.Context, claim events.Claim, container, name string, archive io.Writer) error {
	// The pipe keeps a slow user from holding up the pod's removal.
	from, feed := io.Pipe()
	defer from.Close()
	go func() {
		feed.CloseWithError(r.visit(ctx, claim, container, func(ctx context.Context, run *run, mirror *rootfs.Mirror) error {
			defer context.AfterFunc(ctx, func() { feed.CloseWithError(errCopyEnded) })()
			return session.WriteArchive(feed, mirror.Read(run.absolute(name), session.ArchiveName(name)))
		}))
	}()
	_, err := io.Copy(archive, from)
	return err
}

// visit gives a container's files to a function, which must return when its context ends.
func (r *Runtime) visit(ctx context.Context, claim events.Claim, name string, f func(context.Context, *run, *rootfs.Mirror) error) error {
	p, err := r.findPod(claim)
	if err != nil {
		return err
	}
	p.mu.Lock()
	run, err := p.borrowFiles(name)
	if err == nil {
		p.visitors.Add(1)
	}
	p.mu.Unlock()
	if err != nil {
		return err
	}
	defer p.visitors.Done()
	defer run.discard()
	mirror, err := run.mirror()
	if err != nil {
		return err
	}
	defer run.closeMirror(mirror)
	ctx, release := both(ctx, p.visitable)
	defer release()
	return p.secrets.Error(f(ctx, run, mirror))
}

// absolute does not clean the path, whose end and whose links have a meaning.
func (r *run) absolute(name string) string {
	if strings.HasPrefix(name, "/") {
		return name
	}
	return strings.TrimSuffix(r.bundle.config.Process.Dir, "/") + "/" + name
}
