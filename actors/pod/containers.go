package pod

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/internal/podspec"
)

func hasStarted(c corev1.ContainerStatus) bool {
	return c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
}

func anyStarted(status corev1.PodStatus) bool {
	return slices.ContainsFunc(podspec.Statuses(status), hasStarted)
}

// abandon marks the containers that were still running when their attempt
// ended, as a kubelet marks those that it cannot find.
func abandon(status corev1.PodStatus, at time.Time) corev1.PodStatus {
	status = *status.DeepCopy()
	for _, containers := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range containers {
			c := &containers[i]
			if c.State.Running == nil {
				continue
			}
			c.Ready, c.Started = false, new(false)
			c.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode:    137,
				Reason:      "ContainerStatusUnknown",
				Message:     "The container was still running when it was last heard of",
				StartedAt:   c.State.Running.StartedAt,
				FinishedAt:  metav1.NewTime(at),
				ContainerID: c.ContainerID,
			}}
		}
	}
	return status
}

// carryOver remembers, of each container that ran in an attempt, how it ended.
func carryOver(earlier []corev1.ContainerStatus, status corev1.PodStatus) []corev1.ContainerStatus {
	earlier = slices.Clone(earlier)
	for _, c := range podspec.Statuses(status) {
		if !hasStarted(c) {
			continue
		}
		if c.State.Terminated != nil {
			c.LastTerminationState = c.State
		}
		earlier = slices.DeleteFunc(earlier, func(old corev1.ContainerStatus) bool { return old.Name == c.Name })
		earlier = append(earlier, c)
	}
	return earlier
}

// restartCounts gives the counts with which containers start on a new cell.
func restartCounts(earlier []corev1.ContainerStatus) map[string]int32 {
	if len(earlier) == 0 {
		return nil
	}
	counts := map[string]int32{}
	for _, c := range earlier {
		counts[c.Name] = c.RestartCount + 1
	}
	return counts
}
