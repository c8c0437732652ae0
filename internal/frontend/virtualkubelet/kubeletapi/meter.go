package kubeletapi

import (
	"cmp"
	"context"
	"maps"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A meter measures the node's pods when asked. The node is their sum.
type meter struct {
	Options
	started metav1.Time

	// turn is held for a whole measurement, so that none is added after a later one.
	turn sync.Mutex
	// nodeCPU is the node's CPU time, which must not fall when containers end. counted is how much of each run it includes.
	nodeCPU uint64
	counted map[run]uint64
}

type run struct {
	pod       types.UID
	container string
}

func newMeter(o Options) *meter {
	return &meter{Options: o, started: metav1.Now(), counted: map[run]uint64{}}
}

// A usage is in nanocores, nanoseconds and bytes.
type usage struct{ cpu, cpuTime, memory uint64 }

func (u usage) plus(other usage) usage {
	return usage{u.cpu + other.cpu, u.cpuTime + other.cpuTime, u.memory + other.memory}
}

func (u usage) at(moment metav1.Time) (*stats.CPUStats, *stats.MemoryStats) {
	cpu := &stats.CPUStats{Time: moment, UsageNanoCores: &u.cpu, UsageCoreNanoSeconds: &u.cpuTime}
	return cpu, &stats.MemoryStats{Time: moment, WorkingSetBytes: &u.memory}
}

func (m *meter) summary(ctx context.Context) (*stats.Summary, error) {
	c, err := m.Controller()
	if err != nil {
		return nil, err
	}
	m.turn.Lock()
	defer m.turn.Unlock()
	measured, err := c.TopPods(ctx, client.Selection{})
	if err != nil {
		return nil, err
	}
	summary := &stats.Summary{Node: stats.NodeStats{NodeName: m.Node, StartTime: m.started}, Pods: []stats.PodStats{}}
	var node usage
	alive := map[types.UID]bool{}
	for _, metrics := range measured {
		pod, err := m.Pods.Pods(metrics.Namespace).Get(metrics.Name)
		if err != nil || pod.UID != metrics.UID {
			continue
		}
		alive[pod.UID] = true
		if len(metrics.Containers) > 0 {
			podStats, sum := m.count(pod, metrics)
			summary.Pods, node = append(summary.Pods, podStats), node.plus(sum)
		}
	}
	maps.DeleteFunc(m.counted, func(r run, _ uint64) bool { return !alive[r.pod] })
	node.cpuTime = m.nodeCPU
	summary.Node.CPU, summary.Node.Memory = node.at(metav1.Now())
	return summary, nil
}

func (m *meter) count(pod *corev1.Pod, metrics *commands.PodMetrics) (podStats stats.PodStats, sum usage) {
	podStats.PodRef = stats.PodReference{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}
	podStats.StartTime = *cmp.Or(pod.Status.StartTime, &pod.CreationTimestamp)
	for _, c := range metrics.Containers {
		used := usage{uint64(c.Usage.Cpu().ScaledValue(resource.Nano)), uint64(c.CPUSeconds * 1e9), uint64(c.Usage.Memory().Value())}
		container := stats.ContainerStats{Name: c.Name, StartTime: podStats.StartTime}
		for _, status := range podspec.Statuses(pod.Status) {
			if status.Name == c.Name && status.State.Running != nil {
				container.StartTime = status.State.Running.StartedAt
			}
		}
		container.CPU, container.Memory = used.at(metrics.Timestamp)
		podStats.Containers, sum = append(podStats.Containers, container), sum.plus(used)

		r := run{pod.UID, c.Name}
		m.nodeCPU += used.cpuTime
		if m.counted[r] <= used.cpuTime { // Otherwise it has restarted.
			m.nodeCPU -= m.counted[r]
		}
		m.counted[r] = used.cpuTime
	}
	podStats.CPU, podStats.Memory = sum.at(metrics.Timestamp)
	return podStats, sum
}

// metrics has the series of a kubelet's /metrics/resource.
func (m *meter) metrics(ctx context.Context) ([]*dto.MetricFamily, error) {
	summary, err := m.summary(ctx)
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	if err := registry.Register(series{summary}); err != nil {
		return nil, err
	}
	return registry.Gather()
}

type series struct{ *stats.Summary }

func (series) Describe(chan<- *prometheus.Desc) {}

func (s series) Collect(out chan<- prometheus.Metric) {
	add := func(name, help string, kind prometheus.ValueType, value float64, at metav1.Time, names prometheus.Labels) {
		out <- prometheus.NewMetricWithTimestamp(at.Time, prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, names), kind, value))
	}
	use := func(level string, cpu *stats.CPUStats, memory *stats.MemoryStats, names prometheus.Labels) {
		add(level+"_cpu_usage_seconds_total", "CPU time used.", prometheus.CounterValue, float64(*cpu.UsageCoreNanoSeconds)/1e9, cpu.Time, names)
		add(level+"_memory_working_set_bytes", "Memory in active use.", prometheus.GaugeValue,
			float64(*memory.WorkingSetBytes), memory.Time, names)
	}
	use("node", s.Node.CPU, s.Node.Memory, nil)
	for _, pod := range s.Pods {
		use("pod", pod.CPU, pod.Memory, prometheus.Labels{"namespace": pod.PodRef.Namespace, "pod": pod.PodRef.Name})
		for _, c := range pod.Containers {
			names := prometheus.Labels{"namespace": pod.PodRef.Namespace, "pod": pod.PodRef.Name, "container": c.Name}
			use("container", c.CPU, c.Memory, names)
			add("container_start_time_seconds", "When it started, in Unix time.",
				prometheus.GaugeValue, float64(c.StartTime.Unix()), c.CPU.Time, names)
		}
	}
}
