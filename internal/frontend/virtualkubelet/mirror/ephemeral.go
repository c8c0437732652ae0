package mirror

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// debug gives the first of the pod's ephemeral containers that the controller has neither taken nor refused, or nil.
func (o Owner) debug(pod, mirrorPod *corev1.Pod) *commands.Debug {
	if stage := client.PodStage(mirrorPod); stage == commands.StageWaiting || stage == commands.StageDispatching {
		return nil
	}
	for _, c := range pod.Spec.EphemeralContainers {
		if shown, _ := named(pod.Status.EphemeralContainerStatuses, c.Name); podspec.HasContainer(mirrorPod, c.Name) || isRefused(shown) {
			continue
		}
		// The references get the names of their copies, as in the rest of the mirror pod.
		alone := &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: corev1.PodSpec{
			NodeName: pod.Spec.NodeName, ServiceAccountName: pod.Spec.ServiceAccountName, EnableServiceLinks: pod.Spec.EnableServiceLinks,
			Containers: []corev1.Container{corev1.Container(c.DeepCopy().EphemeralContainerCommon)},
		}}
		o.redirect(alone)
		fillInFields(alone)
		c.EphemeralContainerCommon = corev1.EphemeralContainerCommon(alone.Spec.Containers[0])
		return &commands.Debug{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID), Container: c}
	}
	return nil
}

// DebugRefused shows the refusal of a step's Debug in that container's status, so that it is not sent again.
func DebugRefused(pod *corev1.Pod, step Step, refusal *commands.Error) Step {
	status := pod.Status.DeepCopy()
	if step.Status != nil {
		status = step.Status.DeepCopy()
	}
	for i, c := range status.EphemeralContainerStatuses {
		if c.Name == step.Debug.Container.Name {
			status.EphemeralContainerStatuses[i].State.Waiting = &corev1.ContainerStateWaiting{Reason: ReasonRefused, Message: refusal.Message}
		}
	}
	step.Status, step.Debug = status, nil
	step.Unheeded = append(step.Unheeded, "an ephemeral container is refused: "+refusal.Message)
	return step
}

// ephemeralStatuses gives one for each ephemeral container. One that ran on an earlier cell has ended with that cell.
func (f Facts) ephemeralStatuses(own corev1.PodStatus) (statuses []corev1.ContainerStatus) {
	earlier := podspec.Abandon(f.Pod.Status, f.Now).EphemeralContainerStatuses
	for _, c := range f.Pod.Spec.EphemeralContainers {
		status, reported := named(own.EphemeralContainerStatuses, c.Name)
		if !reported {
			status, reported = named(earlier, c.Name)
		}
		if !reported {
			waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: kubelet.ContainerCreating}}
			status = corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: waiting}
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func named(statuses []corev1.ContainerStatus, name string) (corev1.ContainerStatus, bool) {
	if at := slices.IndexFunc(statuses, func(c corev1.ContainerStatus) bool { return c.Name == name }); at >= 0 {
		return statuses[at], true
	}
	return corev1.ContainerStatus{}, false
}

func isRefused(status corev1.ContainerStatus) bool {
	return status.State.Waiting != nil && status.State.Waiting.Reason == ReasonRefused
}
