package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/output"
)

// OutputOptions say what to read of a pod's output.
type OutputOptions struct {
	Container string
	// Follow waits for the container to start, and reads until it has ended.
	Follow bool
	// AllRuns reads every restart in turn, rather than the latest run. With
	// Follow it reads until the pod has finished.
	AllRuns bool
}

// Output is a stretch of what a container wrote to one of its streams.
type Output struct {
	Data   []byte
	Stderr bool
	Time   time.Time
	// Cut counts the bytes before Data that were lost to the size or age limit.
	Cut int64
}

// Output yields what a container printed, in order. The pod may have finished,
// or be deleted as long as the target has its UID.
func (c *Client) Output(ctx context.Context, target commands.Get, options OutputOptions) iter.Seq2[Output, error] {
	return func(yield func(Output, error) bool) {
		finish(yield, c.readOutput(ctx, target, options, emitter(yield)))
	}
}

func (c *Client) readOutput(ctx context.Context, target commands.Get, options OutputOptions, emit func(Output) error) error {
	pod, err := c.Pod(ctx, target)
	if err != nil {
		return err
	}
	name := options.Container
	if !slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool { return c.Name == name }) {
		return commands.Refuse(commands.NotFound, "pod %q has no container %q", pod.Name, name)
	}
	source := output.Source{Namespace: pod.Namespace, Pod: pod.Name, UID: string(pod.UID), Container: name}
	stream := &cursor{client: c, stream: output.Stream, subject: source.AllRuns(), handle: chunkReader(emit)}
	isComplete := isOver

	if !options.AllRuns {
		if options.Follow {
			if pod, err = c.await(ctx, pod, func(pod *corev1.Pod) bool { return latestRun(pod, name) != "" || isOver(pod) }); err != nil {
				return err
			}
		}
		id := latestRun(pod, name)
		if id == "" {
			return notStarted(pod, name)
		}
		run, err := output.ParseContainerID(id)
		if err != nil {
			return err
		}
		stream.subject = source.Subject(run)
		isComplete = func(pod *corev1.Pod) bool {
			status := statusOf(pod, name)
			return isOver(pod) || status.ContainerID != id || status.State.Running == nil
		}
	}
	if options.Follow && !isComplete(pod) {
		if err := c.followUntil(ctx, stream, pod, isComplete); err != nil {
			return err
		}
	}
	// All of a run is stored before a status shows that it has ended.
	return stream.drain(ctx)
}

func (c *Client) followUntil(ctx context.Context, stream *cursor, pod *corev1.Pod, isComplete func(*corev1.Pod) bool) error {
	following, stop := context.WithCancel(ctx)
	defer stop()
	awaited := make(chan error, 1)
	go func() {
		defer stop()
		_, err := c.await(following, pod, isComplete)
		awaited <- err
	}()
	if err := stream.follow(following); !errors.Is(err, context.Canceled) {
		return err
	}
	return <-awaited
}

// await gives the pod once it is as wanted, which a deleted pod has to be.
func (c *Client) await(ctx context.Context, pod *corev1.Pod, wanted func(*corev1.Pod) bool) (*corev1.Pod, error) {
	if wanted(pod) {
		return pod, nil
	}
	for _, err := range c.Track(ctx, targetOf(pod)) {
		if err != nil {
			return nil, err
		}
		now, err := c.Pod(ctx, targetOf(pod))
		for errors.Is(err, ErrNoController) && ctx.Err() == nil {
			now, err = c.Pod(ctx, targetOf(pod))
		}
		if commands.CodeOf(err) == commands.NotFound {
			break
		}
		if err != nil || wanted(now) {
			return now, err
		}
		pod = now
	}
	return asDeleted(pod), nil
}

// chunkReader splits chunks at their marks, and notices what is missing.
func chunkReader(emit func(Output) error) func(uint64, jetstream.Msg) error {
	offsets := map[output.Run]int64{}
	return func(_ uint64, message jetstream.Msg) error {
		chunk, err := output.Parse(message.Subject(), message.Headers(), message.Data())
		if err != nil {
			return err
		}
		size := int64(len(chunk.Data))
		piece := Output{Cut: max(chunk.Offset-offsets[chunk.Run], 0)}
		// An agent that missed an acknowledgement sends the same bytes again.
		start := int(min(max(offsets[chunk.Run]-chunk.Offset, 0), size))
		offsets[chunk.Run] = max(offsets[chunk.Run], chunk.Offset+size)
		for _, mark := range append(chunk.Marks, output.Mark{Index: len(chunk.Data)}) {
			if end := min(mark.Index, len(chunk.Data)); end > start {
				piece.Data, start = chunk.Data[start:end], end
				if err := emit(piece); err != nil {
					return err
				}
				piece.Cut = 0
			}
			piece.Stderr, piece.Time = mark.Stderr, mark.Time
		}
		if piece.Cut > 0 {
			return emit(piece)
		}
		return nil
	}
}

// isOver reports whether the pod can store no more output.
func isOver(pod *corev1.Pod) bool {
	stage := PodStage(pod)
	if stage == commands.StageFinished || stage == commands.StageDeleted {
		return true
	}
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return finished && !slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil })
}

func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// latestRun gives the ID of the container's latest run, or "" if it has had none.
func latestRun(pod *corev1.Pod, container string) string {
	status := statusOf(pod, container)
	if last := status.LastTerminationState.Terminated; last != nil && last.ContainerID != "" && status.State.Waiting != nil {
		return last.ContainerID
	}
	return status.ContainerID
}

func notStarted(pod *corev1.Pod, container string) error {
	what := "is waiting to start"
	if isOver(pod) {
		what = "never started"
	}
	reason, message := pod.Status.Reason, pod.Status.Message
	if waiting := statusOf(pod, container).State.Waiting; waiting != nil && reason == "" {
		reason, message = waiting.Reason, waiting.Message
	}
	for _, detail := range []string{reason, message} {
		if detail != "" {
			what += ": " + detail
		}
	}
	return fmt.Errorf("container %q in pod %q %s", container, pod.Name, what)
}
