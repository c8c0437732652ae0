package podruntime

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/internal/api/workload"
)

// NodeUsage implements workload.Meter with the sum of the pods, which is right for
// a cell that shares its machine.
func (r *Runtime) NodeUsage(ctx context.Context) (workload.Usage, error) {
	pods := r.allPods()
	usages := make([][]workload.Usage, len(pods))
	var all errgroup.Group
	for i, p := range pods {
		all.Go(func() (err error) {
			usages[i], err = p.usage(ctx)
			return err
		})
	}
	err := all.Wait()
	total := workload.Usage{Window: usageWindow}
	for _, usage := range slices.Concat(usages...) {
		total.NanoCPU += usage.NanoCPU
		total.MemoryBytes += usage.MemoryBytes
	}
	return total, err
}
