package provider

import (
	"cmp"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/annotation"
	"github.com/cellactor/cellactor/internal/podspec"
)

const gib = 1 << 30

// leastScratchGiB is what a default disk has for containers' images and output,
// however large its operating system is.
const leastScratchGiB = 8

// A Need is all that decides which cells can run a pod. Alike pods have equal ones.
type Need struct {
	// Architecture is empty if either will do.
	Architecture string

	milliCPU, memoryBytes, gpus int64
	// scratchGiB is the request for ephemeral storage, and volumeGiB the annotation.
	scratchGiB, volumeGiB  int64
	pattern                string
	launchType             annotation.LaunchType
	sustained, privateOnly bool
}

// NeedOf reads an admitted pod.
func (c Catalog) NeedOf(pod *corev1.Pod) Need {
	wishes, _ := annotation.Parse(pod.Annotations) // Admission has refused bad ones.
	request := func(name corev1.ResourceName, scale resource.Scale) int64 {
		const beyondAnyMachine = 1 << 52
		amount := podspec.Request(pod, name)
		if amount.CmpInt64(beyondAnyMachine) > 0 {
			amount.Set(beyondAnyMachine)
		}
		return amount.ScaledValue(scale)
	}
	need, size := Need{Architecture: pod.Spec.NodeSelector[corev1.LabelArchStable], gpus: request(podspec.GPU, 0)}, c.DefaultSize
	if c.ChoosesType {
		need.pattern = wishes.InstanceType
	}
	if need.pattern != "" && !strings.ContainsAny(need.pattern, "*?[") {
		size = Size{} // The pod has said what it wants.
	}
	need.milliCPU = cmp.Or(request(corev1.ResourceCPU, resource.Milli), size.MilliCPU)
	need.memoryBytes = cmp.Or(request(corev1.ResourceMemory, 0), size.MemoryBytes)
	if c.Cloud {
		need.scratchGiB, need.volumeGiB = (request(corev1.ResourceEphemeralStorage, 0)+gib-1)/gib, wishes.VolumeGiB
		need.launchType, need.sustained, need.privateOnly = wishes.LaunchType, podspec.IsTrue(wishes.SustainedCPU), podspec.IsTrue(wishes.PrivateIPOnly)
	}
	return need
}

// markets are in order of preference.
func (n Need) markets() []events.Market {
	switch n.launchType {
	case annotation.Spot:
		return []events.Market{events.Spot}
	case annotation.SpotPreferred:
		return []events.Market{events.Spot, events.OnDemand}
	case annotation.Dedicated:
		return []events.Market{events.Dedicated}
	}
	return []events.Market{events.OnDemand}
}

func (n Need) names(t InstanceType) bool {
	if n.pattern == "" {
		return !t.OnlyByName
	}
	matches, _ := path.Match(n.pattern, t.Name)
	return matches
}

func (n Need) runsOn(t InstanceType) bool {
	return n.Architecture == "" || n.Architecture == t.Architecture
}

// fitsIn holds a burstable type to its baseline, unless the pod pays for more.
func (n Need) fitsIn(t InstanceType) bool {
	cpu := t.MilliCPU
	if t.BaselineMilliCPU > 0 && !n.sustained {
		cpu = t.BaselineMilliCPU
	}
	return n.milliCPU <= cpu && n.memoryBytes <= t.MemoryBytes && n.gpus <= t.GPUs
}

// surcharge is what the pod's requests would cost an hour in CPU credits.
func (n Need) surcharge(t InstanceType) float64 {
	if !n.sustained || t.BaselineMilliCPU == 0 {
		return 0
	}
	return float64(max(n.milliCPU-t.BaselineMilliCPU, 0)) / 1000 * t.SurplusPrice
}

func (c Catalog) diskGiB(n Need, t InstanceType) int64 {
	switch {
	case !c.Cloud:
		return 0
	case n.volumeGiB > 0:
		return max(n.volumeGiB, t.ImageGiB+n.scratchGiB)
	}
	return max(c.DefaultSize.DiskGiB, t.ImageGiB+leastScratchGiB) + n.scratchGiB
}
