// Package kubelet holds the kubelet's rules as pure functions: what a container
// runs, when it runs again, and what its pod's status says.
package kubelet

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// The reasons for which a container waits.
const (
	ContainerCreating          = "ContainerCreating"
	PodInitializing            = "PodInitializing"
	PostStartHookError         = "PostStartHookError"
	CrashLoopBackOff           = "CrashLoopBackOff"
	ErrImagePull               = "ErrImagePull"
	ImagePullBackOff           = "ImagePullBackOff"
	ErrImageNeverPull          = "ErrImageNeverPull"
	InvalidImageName           = "InvalidImageName"
	CreateContainerConfigError = "CreateContainerConfigError"
	CreateContainerError       = "CreateContainerError"
	RunContainerError          = "RunContainerError"
)

// StartError is the reason of a run whose process could not be started.
const StartError = "StartError"

// PullingImage starts the message of a container that waits for its image's download.
const PullingImage = "Pulling image"

// DefaultWait is why a pod's containers wait while there is no better reason.
func DefaultWait(pod *corev1.Pod) string {
	if len(pod.Spec.InitContainers) > 0 {
		return PodInitializing
	}
	return ContainerCreating
}

const (
	exitStartError = 128
	exitKilled     = 137
)

// A Container is a container's status as it goes through its runs. Each method
// gives the next one, and changes nothing that the last one points to.
type Container struct {
	Status corev1.ContainerStatus
	// older is the last state that a wait for a restart has pushed out.
	older corev1.ContainerState
}

// An Exit is how a run ended.
type Exit struct {
	Code      int
	OOMKilled bool
	Time      time.Time
	// Message is the container's own termination message.
	Message  string
	StartErr error
}

// NewContainer is a container that has yet to run on this cell.
func NewContainer(spec corev1.Container, restarts int32) Container {
	status := corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, RestartCount: restarts}
	return Container{Status: status}.Wait(ContainerCreating, "")
}

// Wait says why the container does not run.
func (c Container) Wait(reason, message string) Container {
	return c.enter(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}})
}

// Run begins a run.
func (c Container) Run(containerID, imageID string, now time.Time) Container {
	if c.Status.ContainerID != "" {
		c.Status.RestartCount++
	}
	c.Status.ContainerID, c.Status.ImageID = containerID, imageID
	return c.enter(corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now)}})
}

// Of names the image that the container runs, or waits for.
func (c Container) Of(image string) Container {
	c.Status.Image = image
	return c
}

// Probed says what a running container's probes have found.
func (c Container) Probed(started, ready bool) Container {
	c.Status.Started, c.Status.Ready = &started, ready
	return c
}

func (c Container) hasRun() bool { return c.Status.ContainerID != "" }

// End ends the run that Run began.
func (c Container) End(exit Exit) Container {
	ended := &corev1.ContainerStateTerminated{
		ExitCode: int32(exit.Code), Reason: "Error", Message: exit.Message, ContainerID: c.Status.ContainerID,
		StartedAt: c.Status.State.Running.StartedAt, FinishedAt: metav1.NewTime(exit.Time),
	}
	switch {
	case exit.StartErr != nil:
		ended.ExitCode, ended.Reason, ended.Message = exitStartError, StartError, exit.StartErr.Error()
	case exit.OOMKilled: // Of any of its processes, whatever the first one made of that.
		ended.Reason = "OOMKilled"
	case exit.Code == 0:
		ended.Reason = "Completed"
	}
	return c.enter(corev1.ContainerState{Terminated: ended})
}

// Abandon ends a container's wait, because its pod was stopped. One that has run
// goes back to how it last ended.
func (c Container) Abandon() Container {
	switch {
	case c.Status.State.Waiting == nil:
	case c.Status.LastTerminationState.Terminated != nil:
		c.Status.State, c.Status.LastTerminationState = c.Status.LastTerminationState, c.older
	default:
		c.Status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: exitKilled, Reason: podspec.ReasonUnknown, Message: "The container could not be located when the pod was terminated",
		}}
	}
	return c
}

func (c Container) enter(state corev1.ContainerState) Container {
	if c.Status.State.Terminated != nil {
		c.older, c.Status.LastTerminationState = c.Status.LastTerminationState, c.Status.State
	}
	running := state.Running != nil
	c.Status.State, c.Status.Ready, c.Status.Started = state, running, &running
	return c
}
