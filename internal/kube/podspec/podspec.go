// Package podspec holds what follows from an admitted pod's spec and status by
// Kubernetes' rules, where more than one part needs to know.
package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// GPU is the one extended resource.
const GPU corev1.ResourceName = "nvidia.com/gpu"

// Containers gives the init containers, and then the others. They must not be changed.
func Containers(pod *corev1.Pod) []corev1.Container {
	return initFirst(pod.Spec.InitContainers, pod.Spec.Containers)
}

// AllContainers gives Containers, and then the ephemeral ones.
func AllContainers(pod *corev1.Pod) []corev1.Container {
	all := Containers(pod)
	for _, c := range pod.Spec.EphemeralContainers {
		all = append(all, corev1.Container(c.EphemeralContainerCommon))
	}
	return all
}

// AllStatuses gives Statuses, and then the ephemeral containers'. They must not be changed.
func AllStatuses(status corev1.PodStatus) []corev1.ContainerStatus {
	if len(status.EphemeralContainerStatuses) == 0 {
		return Statuses(status)
	}
	return slices.Concat(Statuses(status), status.EphemeralContainerStatuses)
}

// HasContainer reports whether any of AllContainers has the name.
func HasContainer(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(AllContainers(pod), func(c corev1.Container) bool { return c.Name == name })
}

// initFirst copies nothing for the usual pod, which has no init container.
func initFirst[T any](init, others []T) []T {
	if len(init) == 0 {
		return slices.Clip(others)
	}
	return slices.Concat(init, others)
}

// IsSidecar reports whether an init container goes on beside those after it.
func IsSidecar(c corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// Request is the most of a resource that the pod asks for at one time.
func Request(pod *corev1.Pod, name corev1.ResourceName) resource.Quantity {
	return peakOf(pod, func(r corev1.ResourceRequirements) resource.Quantity { return r.Requests[name] })
}

// Limit is Request for limits. A container without one adds nothing.
func Limit(pod *corev1.Pod, name corev1.ResourceName) resource.Quantity {
	return peakOf(pod, func(r corev1.ResourceRequirements) resource.Quantity { return r.Limits[name] })
}

// peakOf knows that an init container runs beside the sidecars before it, and
// the others beside them all.
func peakOf(pod *corev1.Pod, amount func(corev1.ResourceRequirements) resource.Quantity) resource.Quantity {
	var running, peak resource.Quantity
	for i, c := range Containers(pod) {
		now := running.DeepCopy()
		now.Add(amount(c.Resources))
		if now.Cmp(peak) > 0 {
			peak = now
		}
		if i >= len(pod.Spec.InitContainers) || IsSidecar(c) {
			running = now
		}
	}
	return peak
}

// QOS is the pod's quality of service class.
func QOS(pod *corev1.Pod) corev1.PodQOSClass {
	asks, guaranteed := false, true
	for _, c := range Containers(pod) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := c.Resources.Requests[name], c.Resources.Limits[name]
			asks = asks || !request.IsZero() || !limit.IsZero()
			guaranteed = guaranteed && !limit.IsZero() && request.Cmp(limit) == 0
		}
	}
	switch {
	case !asks:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}

// Subscript splits a field path such as metadata.labels['app'].
func Subscript(fieldPath string) (field, key string, ok bool) {
	if inner, closed := strings.CutSuffix(fieldPath, "']"); closed {
		if field, key, ok = strings.Cut(inner, "['"); ok {
			return field, key, true
		}
	}
	return fieldPath, "", false
}

// VirtualNode is the kind of the owner reference that a virtual node gives the pods that it sends.
const VirtualNode = "VirtualNode"
