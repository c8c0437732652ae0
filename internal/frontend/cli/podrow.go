package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// counted gives the containers that READY and RESTARTS are about. While the pod initializes, RESTARTS is about the init containers.
func counted(pod *corev1.Pod) (serving, restarting []corev1.ContainerStatus) {
	serving = slices.Clone(pod.Status.ContainerStatuses)
	for i, status := range pod.Status.InitContainerStatuses {
		if podspec.IsSidecar(pod.Spec.InitContainers[i]) {
			serving = append(serving, status)
		}
	}
	if initStatus(pod) != "" {
		return serving, pod.Status.InitContainerStatuses
	}
	return serving, serving
}

// initStatus is kubectl's STATUS while init containers are at work, or have failed.
func initStatus(pod *corev1.Pod) string {
	if slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.ContainerID != "" }) {
		return ""
	}
	for i, c := range pod.Status.InitContainerStatuses {
		switch waiting, ended := c.State.Waiting, c.State.Terminated; {
		case ended != nil && ended.ExitCode == 0, podspec.IsSidecar(pod.Spec.InitContainers[i]) && c.Started != nil && *c.Started:
		case ended != nil:
			return "Init:" + terminatedStatus(ended)
		case waiting != nil && waiting.Reason != "" && waiting.Reason != "PodInitializing":
			return "Init:" + waiting.Reason
		default:
			return fmt.Sprintf("Init:%d/%d", i, len(pod.Spec.InitContainers))
		}
	}
	return ""
}

func podRow(pod *corev1.Pod, now time.Time) []string {
	ready, restarts := 0, 0
	var lastRestart time.Time
	serving, restarting := counted(pod)
	for _, container := range serving {
		if container.Ready && container.State.Running != nil {
			ready++
		}
	}
	for _, container := range restarting {
		restarts += int(container.RestartCount)
		if last := container.LastTerminationState.Terminated; last != nil && last.FinishedAt.After(lastRestart) {
			lastRestart = last.FinishedAt.Time
		}
	}
	restartsCell := strconv.Itoa(restarts)
	if restarts > 0 && !lastRestart.IsZero() {
		restartsCell += fmt.Sprintf(" (%s ago)", age(lastRestart, now))
	}
	status := podStatus(pod)
	if client.PodStage(pod) == commands.StageKept {
		status += "," + string(commands.StageKept)
	}
	return []string{
		pod.Name, fmt.Sprintf("%d/%d", ready, max(len(serving), len(pod.Spec.Containers))),
		status, restartsCell, age(pod.CreationTimestamp.Time, now),
		orNone(pod.Status.PodIP), orNone(pod.Spec.NodeName), string(client.PodStage(pod)), orNone(podMessage(pod)),
	}
}

// podStatus is kubectl's STATUS: the first container's trouble if there is any, else the pod's reason, else its phase.
// Unlike kubectl, it prefers the pod's reason to a container's reason for waiting, which the pod's reason explains.
func podStatus(pod *corev1.Pod) string {
	switch {
	case client.PodStage(pod) == commands.StageDeleted:
		return string(commands.StageDeleted)
	case pod.DeletionTimestamp != nil && !podspec.IsFinal(pod.Status.Phase):
		return string(commands.StageTerminating)
	case pod.Status.Phase == corev1.PodUnknown:
		return string(corev1.PodUnknown) // What its containers last reported may no longer hold.
	case pod.Status.Reason == "" && initStatus(pod) != "":
		return initStatus(pod)
	}
	status := cmp.Or(pod.Status.Reason, string(pod.Status.Phase))
	var running bool
	var failure string
	for _, container := range slices.Backward(pod.Status.ContainerStatuses) {
		switch waiting, ended := container.State.Waiting, container.State.Terminated; {
		case ended != nil:
			status = terminatedStatus(ended)
			if ended.ExitCode != 0 {
				failure = status
			}
		case waiting != nil && waiting.Reason != "" && pod.Status.Reason == "":
			status = waiting.Reason
		case container.Ready && container.State.Running != nil:
			running = true
		}
	}
	switch {
	case status != "Completed":
		return status
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" && failure == "":
		return pod.Status.Reason
	case running && podspec.IsReady(pod.Status):
		return string(corev1.PodRunning)
	case failure != "":
		return failure
	case running:
		return "NotReady"
	}
	return status
}

func terminatedStatus(ended *corev1.ContainerStateTerminated) string {
	switch {
	case ended.Reason != "":
		return ended.Reason
	case ended.Signal != 0:
		return fmt.Sprintf("Signal:%d", ended.Signal)
	}
	return fmt.Sprintf("ExitCode:%d", ended.ExitCode)
}

func podMessage(pod *corev1.Pod) string {
	message := pod.Status.Message
	for _, container := range podspec.Statuses(pod.Status) {
		if waiting := container.State.Waiting; waiting != nil {
			message = cmp.Or(message, waiting.Message)
		}
	}
	if kept := podspec.Condition(pod.Status, commands.KeptCondition).Message; kept != "" {
		return joinDetails("its cell is kept "+kept, message)
	}
	return message
}
