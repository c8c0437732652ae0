package podruntime

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/internal/agent/podruntime/gpu"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// CapacityWithGPUs adds to Capacity those that the CDI specs in some directories describe.
func CapacityWithGPUs(dir string, deviceSpecs []string) (corev1.ResourceList, error) {
	capacity, err := Capacity(dir)
	if count := gpu.Count(deviceSpecs); err == nil && count > 0 {
		capacity[podspec.GPU] = *resource.NewQuantity(int64(count), resource.DecimalSI)
	}
	return capacity, err
}
