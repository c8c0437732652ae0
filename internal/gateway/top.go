package gateway

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/view"
	"github.com/cellactor/cellactor/internal/wire"
	"github.com/cellactor/cellactor/internal/workload"
)

const (
	maxTopPage     = 200
	measureTimeout = 3 * time.Second
)

func (u *Users) topPods(ctx context.Context) func(commands.List) ([]byte, error) {
	return func(query commands.List) ([]byte, error) {
		return top(ctx, &u.Store.Pods, "PodMetricsList", query, u.measure, func(fold shell.Fold[pod.State]) (labels.Set, bool) {
			if s := fold.State; s.Exists() && s.Attempt.Started() {
				return s.Pod.Labels, true
			}
			return nil, false
		})
	}
}

func (u *Users) topNodes(ctx context.Context) func(commands.List) ([]byte, error) {
	return func(query commands.List) ([]byte, error) {
		if query.Namespace != "" {
			return nil, commands.RefuseField("namespace", "nodes have none")
		}
		return top(ctx, &u.Store.Nodes, "NodeMetricsList", query, u.measureNode, func(fold shell.Fold[node.State]) (labels.Set, bool) {
			if s := fold.State; s.Ending == nil && s.Readiness.Ready == corev1.ConditionTrue {
				return s.Labels(), true
			}
			return nil, false
		})
	}
}

// top asks the agents of one page at once. Nothing is measured unasked.
func top[S, M any](ctx context.Context, table *view.Table[S], kind string, query commands.List, measure func(context.Context, S) M, listed listable[S]) ([]byte, error) {
	if query.Limit == 0 || query.Limit > maxTopPage {
		query.Limit = maxTopPage
	}
	folds, more, err := selectPage(table, query, listed)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	result := page[M]{TypeMeta: metav1.TypeMeta{APIVersion: "metrics.k8s.io/v1beta1", Kind: kind}, Items: make([]M, len(folds))}
	var agents sync.WaitGroup
	for i, fold := range folds {
		agents.Go(func() { result.Items[i] = measure(ctx, fold.State) })
	}
	agents.Wait()
	if more {
		result.Metadata.Continue = continueAfter(folds[len(folds)-1].Key)
	}
	return encode(result)
}

func (u *Users) measure(ctx context.Context, s pod.State) commands.PodMetrics {
	metrics := commands.PodMetrics{ObjectMeta: metav1.ObjectMeta{Namespace: s.Pod.Namespace, Name: s.Pod.Name, UID: s.Pod.UID}}
	usages, err := wire.RequestUsage(ctx, u.Conn, s.Attempt.Claim)
	if metrics.Timestamp = metav1.Now(); err != nil {
		metrics.Error = err.Error()
	}
	for _, usage := range usages {
		metrics.Window.Duration = max(metrics.Window.Duration, usage.Window)
		metrics.Containers = append(metrics.Containers, commands.ContainerMetrics{Name: usage.Container, Usage: amountsOf(usage), CPUSeconds: usage.CPUTime.Seconds()})
	}
	return metrics
}

func (u *Users) measureNode(ctx context.Context, s node.State) commands.NodeMetrics {
	metrics := commands.NodeMetrics{ObjectMeta: metav1.ObjectMeta{Name: s.Machine.ID}, Capacity: s.Info.Capacity}
	usage, err := wire.RequestNodeUsage(ctx, u.Conn, s.Machine.ID)
	if metrics.Timestamp = metav1.Now(); err != nil {
		metrics.Error = err.Error()
	} else {
		metrics.Window.Duration, metrics.Usage = usage.Window, amountsOf(usage)
	}
	return metrics
}

func amountsOf(usage workload.Usage) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewScaledQuantity(usage.NanoCPU, resource.Nano),
		corev1.ResourceMemory: *resource.NewQuantity(usage.MemoryBytes, resource.BinarySI),
	}
}
