package gateway

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/wire"
)

const (
	maxTopPage     = 200
	measureTimeout = 3 * time.Second
)

// topPods asks the cells of one page at once. Nothing is measured unasked.
func (u *Users) topPods(ctx context.Context) func(commands.List) ([]byte, error) {
	return func(query commands.List) ([]byte, error) {
		if query.Limit == 0 || query.Limit > maxTopPage {
			query.Limit = maxTopPage
		}
		folds, more, err := selectPage(&u.Store.Pods, query, func(fold shell.Fold[pod.State]) (labels.Set, bool) {
			if s := fold.State; s.Exists() && s.Attempt.Started() {
				return s.Pod.Labels, true
			}
			return nil, false
		})
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, measureTimeout)
		defer cancel()
		result := page[commands.PodMetrics]{
			TypeMeta: metav1.TypeMeta{APIVersion: "metrics.k8s.io/v1beta1", Kind: "PodMetricsList"},
			Items:    make([]commands.PodMetrics, len(folds)),
		}
		var cells sync.WaitGroup
		for i, fold := range folds {
			cells.Go(func() { result.Items[i] = u.measure(ctx, fold.State) })
		}
		cells.Wait()
		if more {
			result.Metadata.Continue = continueAfter(folds[len(folds)-1].Key)
		}
		return encode(result)
	}
}

func (u *Users) measure(ctx context.Context, s pod.State) commands.PodMetrics {
	metrics := commands.PodMetrics{ObjectMeta: metav1.ObjectMeta{Namespace: s.Pod.Namespace, Name: s.Pod.Name, UID: s.Pod.UID}}
	usages, err := wire.RequestUsage(ctx, u.Conn, s.Attempt.Claim)
	if metrics.Timestamp = metav1.Now(); err != nil {
		metrics.Error = err.Error()
	}
	for _, usage := range usages {
		metrics.Window.Duration = max(metrics.Window.Duration, usage.Window)
		metrics.Containers = append(metrics.Containers, commands.ContainerMetrics{Name: usage.Container, Usage: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewScaledQuantity(usage.NanoCPU, resource.Nano),
			corev1.ResourceMemory: *resource.NewQuantity(usage.MemoryBytes, resource.BinarySI),
		}})
	}
	return metrics
}
