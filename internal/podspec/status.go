package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// IsFinal reports whether a pod in this phase has ended for good.
func IsFinal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// Statuses gives the init containers' statuses, and then the others'. They must not be changed.
func Statuses(status corev1.PodStatus) []corev1.ContainerStatus {
	return initFirst(status.InitContainerStatuses, status.ContainerStatuses)
}

// IsReady reports whether the Ready condition is true.
func IsReady(status corev1.PodStatus) bool {
	return slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
