package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// Attach joins a running container's own process from now on, and gives its exit code. It carries every byte, so a
// slow writer holds the container up. If ctx ends first, the container runs on.
//
// When Stdin ends, Attach returns 0 and leaves the container's input open. With stdinOnce and no terminal,
// it closes that input instead, and goes on until the container ends.
func (c *Client) Attach(ctx context.Context, pod commands.Get, container string, streams Streams) (int, error) {
	return c.attach(ctx, pod, container, streams, &attachment{})
}

// AttachFromStart is Attach for a container that has started, and runs only once. It first writes what the container
// has printed so far, and also serves one that has ended. No byte is left out or written twice.
// If the call ends before Stdin has, a container with stdinOnce and no terminal is killed, so that it takes no part for the whole.
func (c *Client) AttachFromStart(ctx context.Context, pod commands.Get, container string, streams Streams) (int, error) {
	streams.Stdout, streams.Stderr = cmp.Or(streams.Stdout, io.Discard), cmp.Or(streams.Stderr, io.Discard)
	a := &attachment{catchUp: func(to output.Place) error { return c.writeUpTo(ctx, pod, container, to, streams) }}
	code, err := c.attach(ctx, pod, container, streams, a)
	if err == nil || a.reached != (output.Place{}) || ctx.Err() != nil {
		return code, err
	}
	now, findErr := c.Pod(ctx, pod)
	// The cell knows of a container's end before the status does.
	if findErr != nil || statusOf(now, container).State.Running != nil && !strings.Contains(err.Error(), "is not running") {
		return 0, err
	}
	if err := c.readOutput(ctx, pod, OutputOptions{Container: container, Follow: true, AllRuns: true}, streams.write); err != nil {
		return 0, err
	}
	if now, findErr = c.Pod(ctx, pod); findErr != nil {
		return 0, findErr
	}
	if ended := statusOf(now, container).State.Terminated; ended != nil && ended.Reason != podspec.ReasonUnknown {
		return int(ended.ExitCode), nil
	}
	return 0, err
}

// writeUpTo writes the stored output of a run, as far as a place in it.
func (c *Client) writeUpTo(ctx context.Context, pod commands.Get, container string, to output.Place, streams Streams) error {
	left := to.Offset
	if left == 0 {
		return nil
	}
	options := OutputOptions{Container: container, Follow: true, from: output.Place{Run: to.Run}}
	err := c.readOutput(ctx, pod, options, func(piece Output) error {
		piece.Data = piece.Data[:min(int64(len(piece.Data)), left)]
		left -= int64(len(piece.Data))
		if err := streams.write(piece); err != nil || left > 0 {
			return err
		}
		return errFound
	})
	if errors.Is(err, errFound) {
		return nil
	}
	return cmp.Or(err, errors.New("the start of the output has not been stored"))
}

func (c *Client) attach(ctx context.Context, pod commands.Get, container string, streams Streams, a *attachment) (int, error) {
	spec := session.Spec{Kind: events.SessionAttach, Container: container, WholeInput: a.catchUp != nil && streams.Stdin != nil}
	s, err := c.openProcess(ctx, pod, spec, streams)
	if err != nil {
		return 0, err
	}
	defer s.close()
	ctx = Patiently(ctx)
	streams.Stdout, streams.Stderr = a.counting(streams.Stdout), a.counting(streams.Stderr)
	code, err := s.stream(ctx, 0, streams, func(frame session.Frame) (err error) {
		if frame.Kind != session.Joined {
			return nil
		}
		if a.reached, err = output.ParsePlace(string(frame.Data)); err != nil || a.catchUp == nil {
			return err
		}
		a.writeErr = a.catchUp(a.reached)
		return a.writeErr
	})
	if err == nil || a.writeErr != nil || a.leavesRest || a.reached == (output.Place{}) || ctx.Err() != nil {
		return code, err
	}
	// A cell is ended soon after its pod, and does not wait for a slow reader.
	now, findErr := c.Pod(ctx, s.pod)
	if findErr != nil {
		return 0, err
	}
	ended := endOfRun(statusOf(now, container), a.reached.Run)
	if ended == nil || ended.Reason == podspec.ReasonUnknown {
		return 0, err
	}
	return int(ended.ExitCode), c.readOutput(ctx, s.pod, OutputOptions{Container: container, from: a.reached}, streams.write)
}

// An attachment knows how much of a run's output has reached the user.
type attachment struct {
	reached  output.Place
	writeErr error
	// catchUp, if set, writes the output that came before the attach.
	catchUp func(output.Place) error
	// leavesRest says that the caller reads the stored output itself, if the session breaks.
	leavesRest bool
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func (a *attachment) counting(w io.Writer) writerFunc {
	return func(data []byte) (n int, err error) {
		n, a.writeErr = cmp.Or(w, io.Discard).Write(data)
		if a.reached != (output.Place{}) {
			a.reached.Offset += int64(n)
		}
		return n, a.writeErr
	}
}

// write fails at a gap, since nothing else would tell the user that the output is not whole.
func (s Streams) write(piece Output) (err error) {
	switch {
	case piece.Gap() != "":
		err = errors.New(piece.Gap())
	case piece.Stderr:
		_, err = s.Stderr.Write(piece.Data)
	default:
		_, err = s.Stdout.Write(piece.Data)
	}
	return err
}

// endOfRun gives nil unless the status shows how the run ended.
func endOfRun(status corev1.ContainerStatus, run output.Run) *corev1.ContainerStateTerminated {
	for _, ended := range []*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
		if ended != nil && run.Has(ended.ContainerID) {
			return ended
		}
	}
	return nil
}
