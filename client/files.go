package client

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// maxFileTry bounds one request to the file store. A blob on a slow line takes longer than a command.
const maxFileTry = 2 * time.Minute

var errNoFilesSubject = commands.Refuse(commands.Conflict, "the NATS servers do not pass on cell.files.>; "+
	"their configuration is from an earlier release, and docs/operations.md says under Upgrades what to add")

// A FileEntry is a file, a directory or a symbolic link of a stored tree.
type FileEntry = filetree.Entry

// FileStore gives a namespace's part of the file store. The empty namespace has the loaded images.
// Once the store has answered it, it waits out an outage of any length.
func (c *Client) FileStore(namespace string) files.Remote {
	t := &transfer{client: c, subject: commands.FilesSubject(namespace)}
	return files.Remote{Call: t.ask}
}

func (c *Client) filesOf(ctx context.Context, namespace, scope string) (files.Remote, error) {
	if scope == files.Images {
		return c.FileStore(""), nil
	}
	namespace, err := c.orHome(ctx, namespace)
	return c.FileStore(namespace), err
}

// A transfer is what the requests of one files.Remote have learned.
type transfer struct {
	client   *Client
	subject  string
	answered atomic.Bool
	// timeout is the time.Duration that a try gets, once one has run out of time.
	timeout atomic.Int64
}

func (t *transfer) ask(ctx context.Context, request files.Request) (response files.Response, err error) {
	c, body, unheard, begun := t.client, request.Encode(), 0, t.answered.Load()
	if begun {
		ctx = asBegun(ctx)
	}
	err = c.retry(ctx, func(context.Context) error {
		reply, err := t.try(ctx, request, body)
		switch {
		case err == nil:
			t.answered.Store(true)
			response, err = files.DecodeResponse(reply.Data)
		case begun:
		case c.mayNotSendFiles():
			return errNoFilesSubject
		case errors.Is(err, nats.ErrNoResponders) && c.controllerAnswers(ctx):
			// The first time, the controller may have started between the two requests.
			unheard++
			if unheard > 1 {
				return errNoFilesSubject
			}
		}
		return err
	})
	return response, err
}

func (t *transfer) try(ctx context.Context, request files.Request, body []byte) (*nats.Msg, error) {
	done, err := t.client.transfers.Admit(ctx, request)
	if err != nil {
		return nil, err
	}
	limit := max(tryTimeout, time.Duration(t.timeout.Load()))
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	reply, err := t.client.conn.RequestWithContext(ctx, t.subject, body)
	if errors.Is(err, context.DeadlineExceeded) {
		t.timeout.Store(int64(min(2*limit, maxFileTry)))
	}
	done(err == nil)
	return reply, err
}

func (c *Client) mayNotSendFiles() bool {
	last := c.conn.LastError()
	return errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), commands.FilesPrefix)
}

// controllerAnswers takes a refusal for an answer too.
func (c *Client) controllerAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, shortTry)
	defer cancel()
	_, err := c.conn.RequestWithContext(ctx, commands.ListUploads, []byte(`{"limit":1}`))
	return err == nil
}

// ListTree visits the entries of a stored tree, and fetches no contents.
func (c *Client) ListTree(ctx context.Context, namespace string, tree events.Tree, visit func(FileEntry) error) error {
	remote, err := c.filesOf(ctx, namespace, tree.Scope)
	if err != nil {
		return err
	}
	return remote.List(ctx, tree, visit)
}

// VerifyTree reads all of a stored tree, and fails unless it has its digest. One that is no longer kept is refused as NotFound.
func (c *Client) VerifyTree(ctx context.Context, namespace string, tree events.Tree) error {
	remote, err := c.filesOf(ctx, namespace, tree.Scope)
	if err != nil {
		return err
	}
	return remote.Open(ctx, tree)(func(FileEntry, io.Reader) error { return nil })
}

// PodFiles gives what went into a pod and came out of it, and the pod's UID. It also finds a pod that has been deleted or has
// expired. Without a UID it is the latest pod of the name.
func (c *Client) PodFiles(ctx context.Context, target commands.Get) (commands.FilesOfPod, error) {
	return valueOf(request[commands.FilesOfPod](ctx, c, commands.GetPodFiles, nil, target))
}
