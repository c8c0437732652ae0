package client

import (
	"context"
	"errors"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/output"
)

// holdAfter spares a quiet container a session. It is less than a pipe takes, so it is reached even if nobody reads that pipe.
const holdAfter = 32 << 10

// HeldOutput follows all of a container's output, as Output does. But once a container that runs only once has printed 32 KiB,
// it attaches, so that the container waits for the caller and cannot outrun the limits on stored output.
// If the session is refused or breaks, the rest comes from the store.
func (c *Client) HeldOutput(ctx context.Context, pod commands.Get, container string) iter.Seq2[Output, error] {
	return iterate(func(emit func(Output) error) error {
		h := &heldReader{client: c, pod: pod, container: container, emit: emit}
		return h.read(ctx)
	})
}

type heldReader struct {
	client    *Client
	pod       commands.Get
	container string
	emit      func(Output) error
	// reached is how far the caller has got, and emitErr why it takes no more.
	reached output.Place
	emitErr error
}

func (h *heldReader) read(ctx context.Context) error {
	// A read that is just ending may pass over errFound, so holds has the last word.
	mayHold, holds := true, false
	err := h.client.readOutput(ctx, h.pod, OutputOptions{Container: h.container, Follow: true, AllRuns: true}, func(piece Output) error {
		mayHold = mayHold && (piece.Lost == "" || piece.Cut > 0) // A gap of unknown size loses the place.
		if mayHold && h.reached.Offset+int64(len(piece.Data)) > holdAfter {
			mayHold = false
			h.reached.Run, holds = h.onlyRun(ctx)
		}
		if holds {
			return errFound
		}
		return h.pass(piece)
	})
	if !holds {
		return err
	}
	streams := Streams{Stdout: h.writer(false), Stderr: h.writer(true)}
	a := &attachment{catchUp: func(to output.Place) error { return h.catchUp(ctx, to) }, leavesRest: true}
	if _, err = h.client.attach(ctx, h.pod, h.container, streams, a); err == nil || h.emitErr != nil {
		return h.emitErr
	}
	return h.readStored(ctx, h.pass)
}

// onlyRun gives the container's run, if it is under way and will have no successor.
func (h *heldReader) onlyRun(ctx context.Context) (output.Run, bool) {
	pod, err := h.client.Pod(ctx, h.pod)
	if err != nil || pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
		return output.Run{}, false
	}
	status := statusOf(pod, h.container)
	run, err := output.ParseContainerID(status.ContainerID)
	return run, err == nil && status.State.Running != nil && status.RestartCount == 0
}

func (h *heldReader) readStored(ctx context.Context, emit func(Output) error) error {
	return h.client.readOutput(ctx, h.pod, OutputOptions{Container: h.container, Follow: true, from: h.reached}, emit)
}

// catchUp passes on what is stored, as far as the place where the session begins.
func (h *heldReader) catchUp(ctx context.Context, to output.Place) error {
	if h.reached == to {
		return nil
	}
	err := h.readStored(ctx, func(piece Output) error {
		left := to.Offset - h.reached.Offset
		piece.Cut = min(piece.Cut, left)
		piece.Data = piece.Data[:min(int64(len(piece.Data)), left-piece.Cut)]
		if err := h.pass(piece); err != nil || h.reached != to {
			return err
		}
		return errFound
	})
	switch {
	case h.reached == to:
		return h.emitErr
	case err == nil:
		return errors.New("the start of the output has not been stored")
	}
	return err
}

func (h *heldReader) pass(piece Output) error {
	h.reached.Offset += piece.Cut + int64(len(piece.Data))
	if h.emitErr == nil {
		h.emitErr = h.emit(piece)
	}
	return h.emitErr
}

func (h *heldReader) writer(stderr bool) writerFunc {
	return func(data []byte) (int, error) {
		return len(data), h.pass(Output{Data: data, Stderr: stderr, Time: time.Now()})
	}
}
