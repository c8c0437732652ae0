package client

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A gapFinder finds out why a container's output is missing, where no gap marker says so.
type gapFinder struct {
	client *Client
	source output.Source
	pod    *corev1.Pod
	// run is the first run that is read. With oneRun it is the only run.
	run    output.Run
	oneRun bool
}

func (g *gapFinder) inquire(
	ctx context.Context, ask func(context.Context, output.Inquiry) (output.Cause, error),
) (cause output.Cause, err error) {
	inquiry := output.Inquiry{Source: g.source, Stage: output.Live}
	switch {
	case IsGone(g.pod):
		inquiry.Stage = output.Gone
	case podspec.IsFinal(g.pod.Status.Phase):
		inquiry.Stage = output.Finished
	}
	err = g.client.retry(ctx, func(ctx context.Context) (err error) {
		if inquiry.Stream, err = g.client.js.Stream(ctx, output.Stream); err == nil {
			cause, err = ask(ctx, inquiry)
		}
		return err
	})
	return cause, err
}

// before explains a gap between a time and a chunk. A zero time means the start of the output.
func (g *gapFinder) before(ctx context.Context, since time.Time, chunk nats.Header) (output.Cause, error) {
	if since.IsZero() {
		since = g.began()
	}
	return g.inquire(ctx, func(ctx context.Context, q output.Inquiry) (output.Cause, error) {
		// While the output is being followed, the pod may have finished since g.pod was read.
		cause, err := q.Before(ctx, since, chunk)
		if cause == "" && err == nil && q.Stage == output.Live {
			q.Stage = output.Finished
			return q.Before(ctx, since, chunk)
		}
		return cause, err
	})
}

// finish reports output that may be missing after the last chunk, or all of it if there was no chunk.
func (g *gapFinder) finish(ctx context.Context, reader *chunkReader) error {
	if reader.grew {
		return nil
	}
	if reader.marker.Lost != "" {
		return reader.closeGap()
	}
	cause, err := g.inquire(ctx, func(ctx context.Context, q output.Inquiry) (output.Cause, error) {
		if reader.at.IsZero() {
			return q.Absent(ctx, g.run, g.began())
		}
		return q.Damaged(reader.at), nil
	})
	if ended := g.ending(reader.attempt); cause == "" && ended != nil && ended.Reason == podspec.ReasonUnknown {
		cause = output.NodeLost
	}
	if cause == "" || err != nil {
		return err
	}
	return reader.lines.add(Output{Lost: cause.Explain()})
}

// began gives a time at or before the start of the first run that is read.
func (g *gapFinder) began() time.Time {
	status := statusOf(g.pod, g.source.Container)
	if g.oneRun && status.State.Running != nil && g.run.Has(status.ContainerID) {
		return status.State.Running.StartedAt.Time
	}
	if ended := g.ending(0); g.oneRun && ended != nil && !ended.StartedAt.IsZero() {
		return ended.StartedAt.Time
	}
	return g.pod.CreationTimestamp.Time
}

// ending is how the last run that is read has ended, if the pod's status still says.
func (g *gapFinder) ending(attempt int) *corev1.ContainerStateTerminated {
	status := statusOf(g.pod, g.source.Container)
	if g.oneRun {
		return endOfRun(status, g.run)
	}
	for _, ended := range []*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
		if ended == nil {
			continue
		}
		run, _ := output.ParseContainerID(ended.ContainerID) // No run has the attempt 0.
		if run.Attempt == attempt || attempt == 0 && ended == status.State.Terminated {
			return ended
		}
	}
	return nil
}
