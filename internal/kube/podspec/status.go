package podspec

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsFinal reports whether a pod in this phase has ended for good.
func IsFinal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// Statuses gives the init containers' statuses, and then the others'. They must not be changed.
func Statuses(status corev1.PodStatus) []corev1.ContainerStatus {
	return initFirst(status.InitContainerStatuses, status.ContainerStatuses)
}

// EditableStatuses is Statuses for a caller that changes them.
func EditableStatuses(status *corev1.PodStatus) (all []*corev1.ContainerStatus) {
	for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range statuses {
			all = append(all, &statuses[i])
		}
	}
	return all
}

// HasStarted reports whether a container runs, or has run.
func HasStarted(c corev1.ContainerStatus) bool {
	return c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
}

// AnyStarted reports whether any of a pod's containers runs, or has run.
func AnyStarted(status corev1.PodStatus) bool {
	return slices.ContainsFunc(Statuses(status), HasStarted)
}

// ReasonUnknown is the reason of a container whose end nobody has seen.
const ReasonUnknown = "ContainerStatusUnknown"

// Abandon gives a copy in which the containers that still run have ended, as a kubelet marks those that it cannot find.
func Abandon(status corev1.PodStatus, at time.Time) corev1.PodStatus {
	status = *status.DeepCopy()
	all := EditableStatuses(&status)
	for i := range status.EphemeralContainerStatuses {
		all = append(all, &status.EphemeralContainerStatuses[i])
	}
	for _, c := range all {
		if running := c.State.Running; running != nil {
			c.Ready, c.Started = false, new(false)
			c.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode:    137,
				Reason:      ReasonUnknown,
				Message:     "The container was still running when it was last heard of",
				StartedAt:   running.StartedAt,
				FinishedAt:  metav1.Unix(at.Unix(), 0), // As JSON gives it back.
				ContainerID: c.ContainerID,
			}}
		}
	}
	return status
}

// IsReady reports whether the Ready condition is true.
func IsReady(status corev1.PodStatus) bool {
	return Condition(status, corev1.PodReady).Status == corev1.ConditionTrue
}

// Condition gives a pod's condition of a type. It has no Status if the pod lacks it.
func Condition(status corev1.PodStatus, kind corev1.PodConditionType) corev1.PodCondition {
	if at := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); at >= 0 {
		return status.Conditions[at]
	}
	return corev1.PodCondition{Type: kind}
}

// NodeCondition is Condition for a node.
func NodeCondition(status corev1.NodeStatus, kind corev1.NodeConditionType) corev1.NodeCondition {
	if at := slices.IndexFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); at >= 0 {
		return status.Conditions[at]
	}
	return corev1.NodeCondition{Type: kind}
}
