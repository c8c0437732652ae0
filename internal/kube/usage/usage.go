// Package usage says what a pod counts for against a quota, and what it costs where no cloud has set a price.
package usage

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/placement"
)

// The names in a quota that Kubernetes has no constant for.
const (
	RequestsGPU corev1.ResourceName = "requests.nvidia.com/gpu"
	CostPerHour corev1.ResourceName = "cellactor/cost-per-hour"
)

const gib = 1 << 30

// Of gives what a pod counts for, without its cost. A missing request counts as one CPU or one GiB, or it would be free.
func Of(footprint placement.Footprint) events.Usage {
	return events.Usage{
		Pods: 1, MilliCPU: cmp.Or(footprint.MilliCPU, 1000), MemoryBytes: cmp.Or(footprint.MemoryBytes, gib), GPUs: footprint.GPUs,
	}
}

// Prices are in US dollars for an hour of what a pod requests.
type Prices struct {
	CPUHour float64 `json:"cpuHour"`
	GiBHour float64 `json:"gibHour"`
	GPUHour float64 `json:"gpuHour"`
}

// Hourly gives the price of an hour, to a millionth of a dollar.
func (p Prices) Hourly(u events.Usage) float64 {
	const beyondAnyQuota = 1e9 // The cap keeps sums of millionths within an int64.
	price := p.CPUHour*float64(u.MilliCPU)/1000 + p.GiBHour*float64(u.MemoryBytes)/gib + p.GPUHour*float64(u.GPUs)
	return math.Round(min(price, beyondAnyQuota)*1e6) / 1e6
}

// A measure is how a name in a quota reads a Usage.
type measure struct {
	of     func(events.Usage) int64
	scale  resource.Scale
	format resource.Format
}

var (
	cpu    = measure{func(u events.Usage) int64 { return u.MilliCPU }, resource.Milli, resource.DecimalSI}
	memory = measure{func(u events.Usage) int64 { return u.MemoryBytes }, 0, resource.BinarySI}

	measures = map[corev1.ResourceName]measure{
		corev1.ResourcePods: {func(u events.Usage) int64 { return u.Pods }, 0, resource.DecimalSI},
		corev1.ResourceCPU:  cpu, corev1.ResourceRequestsCPU: cpu,
		corev1.ResourceMemory: memory, corev1.ResourceRequestsMemory: memory,
		RequestsGPU: {func(u events.Usage) int64 { return u.GPUs }, 0, resource.DecimalSI},
		CostPerHour: {func(u events.Usage) int64 { return u.MicroDollars }, resource.Micro, resource.DecimalSI},
	}
)

// Names lists what a quota can limit.
func Names() []corev1.ResourceName { return slices.Sorted(maps.Keys(measures)) }

// Amount gives the part of a usage that one of Names stands for.
func Amount(u events.Usage, name corev1.ResourceName) resource.Quantity {
	m := measures[name]
	amount := resource.NewScaledQuantity(m.of(u), m.scale)
	amount.Format = m.format
	return *amount
}

// Text writes an amount for people. It gives dollars as 0.25, where a quantity would have 250m.
func Text(name corev1.ResourceName, amount resource.Quantity) string {
	if name == CostPerHour {
		return strconv.FormatFloat(float64(amount.ScaledValue(resource.Micro))/1e6, 'f', -1, 64)
	}
	return amount.String()
}

// Exceeded gives the first limit that has no room for more beside what is used, or "".
// A pod that needs no GPU is not held up by a limit on GPUs that has been passed.
func Exceeded(hard corev1.ResourceList, used, more events.Usage) (first corev1.ResourceName) {
	total := used.Plus(more)
	for name, limit := range hard {
		m, known := measures[name]
		if known && m.of(more) > 0 && limit.Cmp(Amount(total, name)) < 0 && (first == "" || name < first) {
			first = name
		}
	}
	return first
}
