package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/output"
	"github.com/cellactor/cellactor/internal/podspec"
)

// OutputOptions say what to read of a pod's output.
type OutputOptions struct {
	Container string
	// Follow waits for the container to start, and reads until it has ended.
	Follow bool
	// AllRuns reads every restart in turn, rather than the latest run. With
	// Follow it reads until the pod has finished.
	AllRuns bool
	// Previous reads the last run to have been followed by a restart or a back-off.
	Previous bool
	// Attempt, if not 0, reads every run on the pod's Attempt-th cell, from 1.
	Attempt int
	// Tail, if set, starts that many lines before the end of what is stored.
	Tail *int64
	// Deleted, if set, is the pod as the log last had it. The controller is then not
	// asked, which forgets a deleted pod once its name is used again or it is archived.
	Deleted *corev1.Pod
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
	var err error
	pod := options.Deleted
	if options.Follow = options.Follow && pod == nil; pod == nil {
		if pod, err = c.Pod(ctx, target); err != nil {
			return err
		}
	}
	name := options.Container
	if !slices.ContainsFunc(podspec.Containers(pod), func(c corev1.Container) bool { return c.Name == name }) {
		return commands.Refuse(commands.NotFound, "pod %q has no container %q", pod.Name, name)
	}
	source := output.Source{Namespace: pod.Namespace, Pod: pod.Name, UID: string(pod.UID), Container: name}
	reader := newChunkReader(options.Attempt, emit)
	stream := &cursor{client: c, stream: output.Stream, subject: source.AllRuns(), handle: reader.handle}
	isComplete := isOver

	if !options.AllRuns && options.Attempt == 0 {
		if options.Follow && !options.Previous {
			if pod, err = c.await(ctx, pod, func(pod *corev1.Pod) bool { return latestRun(pod, name) != "" || isOver(pod) }); err != nil {
				return err
			}
		}
		id := latestRun(pod, name)
		if options.Previous {
			if id = previousRun(pod, name); id == "" {
				return commands.Refuse(commands.NotFound, "container %q in pod %q has no previous run", name, pod.Name)
			}
		}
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
	if options.Tail != nil {
		if err := reader.seekTail(ctx, stream, *options.Tail); err != nil {
			return err
		}
	}
	if options.Follow && !isComplete(pod) {
		if err := c.followUntil(ctx, stream, pod, isComplete); err != nil {
			return err
		}
	}
	// All of a run is stored before a status shows that it has ended.
	if err := stream.drain(ctx); err != nil {
		return err
	}
	if options.Attempt != 0 && len(reader.offsets) == 0 {
		return commands.Refuse(commands.NotFound, "container %q in pod %q has no output from attempt %d", name, pod.Name, options.Attempt)
	}
	return nil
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
	for _, err := range c.Track(ctx, TargetOf(pod)) {
		if err != nil {
			return nil, err
		}
		now, err := c.Pod(ctx, TargetOf(pod))
		for errors.Is(err, ErrNoController) && ctx.Err() == nil {
			now, err = c.Pod(ctx, TargetOf(pod))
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

// isOver reports whether the pod can store no more output.
func isOver(pod *corev1.Pod) bool {
	stage := PodStage(pod)
	if stage == commands.StageFinished || stage == commands.StageDeleted {
		return true
	}
	return podspec.IsFinal(pod.Status.Phase) && !slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil })
}

func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	for _, status := range podspec.Statuses(pod.Status) {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// latestRun gives the ID of the container's latest run, or "" if it has had none.
func latestRun(pod *corev1.Pod, container string) string {
	status := statusOf(pod, container)
	if previous := previousRun(pod, container); previous != "" && status.State.Waiting != nil {
		return previous
	}
	return status.ContainerID
}

func previousRun(pod *corev1.Pod, container string) string {
	if last := statusOf(pod, container).LastTerminationState.Terminated; last != nil {
		return last.ContainerID
	}
	return ""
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
