package kubelet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// CPUPeriod is the span, in microseconds, that a CPU quota is a part of.
const CPUPeriod = 100_000

// The kernel's bounds.
const (
	leastQuota  = 1000
	leastShares = 2
	mostShares  = 262_144
)

// Resources are a container's cgroup settings. A zero limit is no limit.
type Resources struct {
	MemoryBytes int64
	CPUQuota    int64
	CPUShares   uint64
}

// ResourcesOf converts a container's requests and limits.
func ResourcesOf(spec corev1.Container) Resources {
	limits, requests := spec.Resources.Limits, spec.Resources.Requests
	r := Resources{MemoryBytes: limits.Memory().Value()}
	if milli := limits.Cpu().MilliValue(); milli > 0 {
		r.CPUQuota = max(milli*(CPUPeriod/1000), leastQuota)
	}
	request, requested := requests[corev1.ResourceCPU]
	if !requested {
		request = *limits.Cpu()
	}
	r.CPUShares = uint64(min(max(request.MilliValue()*1024/1000, leastShares), mostShares))
	return r
}

// MemoryVolumeBytes gives the size of an emptyDir in memory: the smaller of its
// own limit and the pod's, or zero if there is neither.
func MemoryVolumeBytes(pod *corev1.Pod, volume *corev1.EmptyDirVolumeSource) int64 {
	size := podMemoryLimit(pod)
	if own := volume.SizeLimit; own != nil && own.Value() > 0 && (size == 0 || own.Value() < size) {
		return own.Value()
	}
	return size
}

// podMemoryLimit is the most that the containers may use at one time, or zero if
// one of them has no limit.
func podMemoryLimit(pod *corev1.Pod) int64 {
	if slices.ContainsFunc(podspec.Containers(pod), func(c corev1.Container) bool { return c.Resources.Limits.Memory().IsZero() }) {
		return 0
	}
	limit := podspec.Limit(pod, corev1.ResourceMemory)
	return limit.Value()
}

// OOMScore makes the kernel kill first what has asked for least of the machine's
// memory. A kubelet shields a Guaranteed pod with a negative score, which takes a
// privilege that a cell may lack, so that one gets 0.
func OOMScore(pod *corev1.Pod, spec corev1.Container, machineBytes int64) int {
	const least, most = 3, 1000
	switch podspec.QOS(pod) {
	case corev1.PodQOSGuaranteed:
		return 0
	case corev1.PodQOSBestEffort:
		return most
	}
	share := int(most * float64(spec.Resources.Requests.Memory().Value()) / float64(machineBytes))
	return min(max(most-share, least), most-1)
}
