package client

import (
	"context"
	"io"
	"math"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/session"
)

// Streams connect a process in a pod to the caller. While a writer blocks, so
// does the process; nothing piles up in between.
type Streams struct {
	// Stdin may be nil. A Read may still be under way when the call returns.
	Stdin io.Reader
	// A nil writer discards.
	Stdout, Stderr io.Writer
	// TTY asks for a terminal of the given Size, which Resize may change. All
	// its output goes to Stdout.
	TTY    bool
	Size   commands.WindowSize
	Resize <-chan commands.WindowSize
}

// Exec runs a command in a running container, and gives its exit code. If ctx
// ends first, the command is killed. The log records who asked.
func (c *Client) Exec(ctx context.Context, pod commands.Get, container string, command []string, streams Streams) (int, error) {
	return c.ExecWith(ctx, pod, container, command, streams, ExecOptions{})
}

// ExecOptions may be left zero.
type ExecOptions struct {
	// Env is laid over the container's environment. The log does not record it.
	Env map[string]string
	// Workdir is an absolute path in the container.
	Workdir string
	// Timeout is rounded up to seconds. The cell then kills the command, and the error is ErrExecTimeout.
	Timeout time.Duration
}

// ErrExecTimeout says that a command ran past ExecOptions.Timeout.
var ErrExecTimeout = session.ErrTimedOut

// ExecWith is Exec with options.
func (c *Client) ExecWith(
	ctx context.Context, pod commands.Get, container string, command []string, streams Streams, options ExecOptions,
) (int, error) {
	if options.Timeout < 0 {
		return 0, commands.RefuseField("timeout", "must not be negative")
	}
	return c.runSession(ctx, pod, streams, session.Spec{
		Kind: events.SessionExec, Container: container, Command: command, Env: options.Env, Workdir: options.Workdir,
		TimeoutSeconds: int32(min(math.Ceil(options.Timeout.Seconds()), math.MaxInt32)),
	})
}

func (c *Client) runSession(ctx context.Context, pod commands.Get, streams Streams, spec session.Spec) (int, error) {
	s, err := c.openProcess(ctx, pod, spec, streams)
	if err != nil {
		return 0, err
	}
	defer s.close()
	return s.stream(ctx, 0, streams, func(session.Frame) error { return nil })
}

func (c *Client) openProcess(ctx context.Context, pod commands.Get, spec session.Spec, streams Streams) (*userSession, error) {
	spec.Stdin, spec.TTY, spec.Size = streams.Stdin != nil, streams.TTY, streams.Size
	return c.open(ctx, pod, spec)
}

// A Forwarder carries connections to ports of one pod.
type Forwarder struct{ userSession *userSession }

// Forward opens a port-forward, which lasts until ctx or the pod ends, or Close.
func (c *Client) Forward(ctx context.Context, pod commands.Get, ports ...int32) (*Forwarder, error) {
	s, err := c.open(ctx, pod, session.Spec{Kind: events.SessionPortForward, Ports: ports})
	if err != nil {
		return nil, err
	}
	return &Forwarder{s}, nil
}

// Pipe joins conn to a new connection to one of the ports, on the pod's
// loopback, until both have finished writing. The caller closes conn.
func (f *Forwarder) Pipe(ctx context.Context, port int32, conn io.ReadWriteCloser) error {
	_, err := f.userSession.stream(ctx, port, Streams{Stdin: conn, Stdout: conn}, func(frame session.Frame) error {
		if frame.Kind != session.EOF {
			return nil
		}
		if half, ok := conn.(interface{ CloseWrite() error }); ok {
			return half.CloseWrite()
		}
		return conn.Close()
	})
	return err
}

// Done is closed when the port-forward is over, and Err then says why.
func (f *Forwarder) Done() <-chan struct{} { return f.userSession.life.Done() }

// Err is nil until Done is closed.
func (f *Forwarder) Err() error { return context.Cause(f.userSession.life) }

// Close ends the port-forward and its connections.
func (f *Forwarder) Close() { f.userSession.close() }
