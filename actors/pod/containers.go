package pod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// carryOver remembers, of each container that ran in an attempt, how it ended.
func carryOver(earlier []corev1.ContainerStatus, status corev1.PodStatus) []corev1.ContainerStatus {
	earlier = slices.Clone(earlier)
	for _, c := range podspec.Statuses(status) {
		if !podspec.HasStarted(c) {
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
