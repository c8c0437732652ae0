package commands

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodMetrics has the shape that metrics.k8s.io/v1beta1 gives it.
type PodMetrics struct {
	metav1.ObjectMeta `json:"metadata"`
	Timestamp         metav1.Time        `json:"timestamp"`
	Window            metav1.Duration    `json:"window"`
	Containers        []ContainerMetrics `json:"containers"`
	// Error says why there are no figures, if there are none.
	Error string `json:"error,omitempty"`
}

// ContainerMetrics is what one container uses of CPU and of memory.
type ContainerMetrics struct {
	Name  string              `json:"name"`
	Usage corev1.ResourceList `json:"usage"`
	// CPUSeconds is the CPU time that the container has used since it started.
	CPUSeconds float64 `json:"cpuSeconds,omitempty"`
}

// NodeMetrics has the shape that metrics.k8s.io/v1beta1 gives it, and the capacity.
type NodeMetrics struct {
	metav1.ObjectMeta `json:"metadata"`
	Timestamp         metav1.Time         `json:"timestamp"`
	Window            metav1.Duration     `json:"window"`
	Usage             corev1.ResourceList `json:"usage,omitempty"`
	Capacity          corev1.ResourceList `json:"capacity,omitempty"`
	// Error says why there are no figures, if there are none.
	Error string `json:"error,omitempty"`
}
