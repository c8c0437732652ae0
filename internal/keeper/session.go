package keeper

import (
	"context"
	"encoding/json"
	"io"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/workload"
)

const inputBytes = 32 << 10

type sessionCall struct {
	Container string              `json:"container"`
	Command   []string            `json:"command,omitzero"`
	Stdin     bool                `json:"stdin,omitzero"`
	TTY       bool                `json:"tty,omitzero"`
	Size      commands.WindowSize `json:"size,omitzero"`
}

// Exec implements workload.Access.
func (c *Client) Exec(ctx context.Context, claim events.Claim, container string, command []string, stdio workload.Stdio) (int, error) {
	return c.session(ctx, call{Op: opExec, Claim: claim, Session: sessionCall{Container: container, Command: command}}, stdio)
}

// Attach implements workload.Access.
func (c *Client) Attach(ctx context.Context, claim events.Claim, container string, stdio workload.Stdio) (int, error) {
	return c.session(ctx, call{Op: opAttach, Claim: claim, Session: sessionCall{Container: container}}, stdio)
}

func (c *Client) session(ctx context.Context, request call, stdio workload.Stdio) (int, error) {
	request.Session.Stdin, request.Session.TTY, request.Session.Size = stdio.Stdin != nil, stdio.TTY, stdio.Size
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a, err := c.home.converse(ctx, keeperEnd, request, func(l *line) (answer, error) {
		go sendSizes(ctx, l, stdio.Resize)
		return l.awaitAnswer(func(kind frameKind, payload []byte) (err error) {
			switch kind {
			case frameStdout:
				_, err = stdio.Stdout.Write(payload)
			case frameStderr:
				_, err = stdio.Stderr.Write(payload)
			case frameWant:
				go sendInput(l, stdio.Stdin)
			}
			return err
		})
	})
	if err != nil && ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return a.ExitCode, err
}

// sendInput answers one frameWant. A line that has broken shows in its answer.
func sendInput(l *line, stdin io.Reader) {
	buffer := make([]byte, inputBytes)
	n, _ := io.ReadAtLeast(stdin, buffer, 1) // any failure ends the input
	_ = l.send(frameStdin, buffer[:n])
}

func sendSizes(ctx context.Context, l *line, sizes <-chan commands.WindowSize) {
	for {
		select {
		case size, open := <-sizes:
			if !open || sendJSON(l, frameResize, size) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// serveSession asks for input only as the process takes it. So it can always
// read on, and a process that ignores its input hides no resize or hang-up.
func serveSession(ctx context.Context, l *line, c call, access workload.Access) answer {
	input, sizes := make(chan []byte, 1), make(chan commands.WindowSize, 1)
	ctx = l.untilHangUp(ctx, func(kind frameKind, payload []byte) {
		var size commands.WindowSize
		if kind == frameStdin {
			replace(input, payload)
		} else if json.Unmarshal(payload, &size) == nil {
			replace(sizes, size)
		}
	})
	stdio := workload.Stdio{
		Stdout: frameWriter{l, frameStdout}, Stderr: frameWriter{l, frameStderr},
		TTY: c.Session.TTY, Size: c.Session.Size, Resize: sizes,
	}
	if c.Session.Stdin {
		stdio.Stdin = &inputReader{line: l, input: input, gone: ctx.Done()}
	}
	var a answer
	var err error
	if c.Op == opExec {
		a.ExitCode, err = access.Exec(ctx, c.Claim, c.Session.Container, c.Session.Command, stdio)
	} else {
		a.ExitCode, err = access.Attach(ctx, c.Claim, c.Session.Container, stdio)
	}
	return a.with(err)
}

// replace is for the only sender on a channel with room for one.
func replace[T []byte | commands.WindowSize](slot chan T, value T) {
	select {
	case <-slot:
	default:
	}
	slot <- value
}

type frameWriter struct {
	line *line
	kind frameKind
}

func (w frameWriter) Write(data []byte) (int, error) {
	if err := w.line.send(w.kind, data); err != nil {
		return 0, err
	}
	return len(data), nil
}

type inputReader struct {
	line   *line
	input  <-chan []byte
	gone   <-chan struct{}
	unread []byte
}

func (r *inputReader) Read(buffer []byte) (int, error) {
	if len(r.unread) == 0 {
		if err := r.line.send(frameWant, nil); err != nil {
			return 0, err
		}
		select {
		case r.unread = <-r.input:
		case <-r.gone:
		}
		if len(r.unread) == 0 {
			return 0, io.EOF
		}
	}
	n := copy(buffer, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
