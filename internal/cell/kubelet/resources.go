package kubelet

import corev1 "k8s.io/api/core/v1"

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
	var size int64
	for _, c := range pod.Spec.Containers {
		limit := c.Resources.Limits.Memory().Value()
		if limit == 0 {
			size = 0
			break
		}
		size += limit
	}
	if own := volume.SizeLimit; own != nil && own.Value() > 0 && (size == 0 || own.Value() < size) {
		return own.Value()
	}
	return size
}
