package client

import (
	"context"
	"io"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/session"
)

// Streams connect a process in a pod to the caller. While a writer blocks, so
// does the process of an Exec; nothing piles up in between.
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
	return c.runProcess(ctx, pod, session.Spec{Kind: events.SessionExec, Container: container, Command: command}, streams)
}

// Attach joins a running container's own process from now on, and gives its exit
// code. If ctx ends first, the container runs on.
func (c *Client) Attach(ctx context.Context, pod commands.Get, container string, streams Streams) (int, error) {
	return c.runProcess(ctx, pod, session.Spec{Kind: events.SessionAttach, Container: container}, streams)
}

func (c *Client) runProcess(ctx context.Context, pod commands.Get, spec session.Spec, streams Streams) (int, error) {
	spec.Stdin, spec.TTY, spec.Size = streams.Stdin != nil, streams.TTY, streams.Size
	v, err := c.open(ctx, pod, spec)
	if err != nil {
		return 0, err
	}
	defer v.close()
	return v.stream(ctx, 0, streams, nil)
}

// A Forwarder carries connections to ports of one pod.
type Forwarder struct{ visit *visit }

// Forward opens a port-forward, which lasts until ctx or the pod ends, or Close.
func (c *Client) Forward(ctx context.Context, pod commands.Get, ports ...int32) (*Forwarder, error) {
	v, err := c.open(ctx, pod, session.Spec{Kind: events.SessionPortForward, Ports: ports})
	if err != nil {
		return nil, err
	}
	return &Forwarder{v}, nil
}

// Pipe joins conn to a new connection to one of the ports, on the pod's
// loopback, until both have finished writing. The caller closes conn.
func (f *Forwarder) Pipe(ctx context.Context, port int32, conn io.ReadWriteCloser) error {
	_, err := f.visit.stream(ctx, port, Streams{Stdin: conn, Stdout: conn}, func() error {
		if half, ok := conn.(interface{ CloseWrite() error }); ok {
			return half.CloseWrite()
		}
		return conn.Close()
	})
	return err
}

// Done is closed when the port-forward is over, and Err then says why.
func (f *Forwarder) Done() <-chan struct{} { return f.visit.life.Done() }

// Err is nil until Done is closed.
func (f *Forwarder) Err() error { return context.Cause(f.visit.life) }

// Close ends the port-forward and its connections.
func (f *Forwarder) Close() { f.visit.close() }
