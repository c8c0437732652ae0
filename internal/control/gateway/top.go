package gateway

import (
	"context"
	"iter"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/control/readmodel"
)

const (
	maxTopPage     = 200
	measureTimeout = 3 * time.Second
)

func (u *Users) topPods(c command, query commands.List) ([]byte, error) {
	isRunning := func(s pod.State) bool { return s.Attempt.Started() }
	return top(c.ctx, u.Store, pod.Kind, query, isRunning, u.measure)
}

func (u *Users) topNodes(c command, query commands.List) ([]byte, error) {
	isReady := func(s node.State) bool { return s.Ending == nil && s.Readiness.Ready == corev1.ConditionTrue }
	return top(c.ctx, u.Store, node.Kind, query, isReady, u.measureNode)
}

// top asks the agents of one page concurrently. An agent measures only when it is asked.
func top[S, M any](
	ctx context.Context, store *readmodel.Store, k kind.Of[S], query commands.List, wanted func(S) bool, measure func(context.Context, S) M,
) ([]byte, error) {
	if query.Limit == 0 || query.Limit > maxTopPage {
		query.Limit = maxTopPage
	}
	states := map[events.Key]*S{}
	keys, more, err := selectPage(k.Name, query, func(after events.Key) iter.Seq2[events.Key, map[string]string] {
		return func(yield func(events.Key, map[string]string) bool) {
			for item := range k.In(store.Tables).After(after) {
				if item.Open == nil || !wanted(item.Open.State) {
					continue
				}
				states[item.Key] = &item.Open.State
				if set, listed := k.Labels(item.Open.State); listed && !yield(item.Key, set) {
					return
				}
			}
		}
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	result := page[M]{Items: make([]M, len(keys))}
	result.TypeMeta = metav1.TypeMeta{APIVersion: "metrics.k8s.io/v1beta1", Kind: k.Resource.Type.Kind + "MetricsList"}
	var agents sync.WaitGroup
	for i, key := range keys {
		agents.Go(func() { result.Items[i] = measure(ctx, *states[key]) })
	}
	agents.Wait()
	if more {
		result.Metadata.Continue = continueAfter(keys[len(keys)-1])
	}
	return encode(result)
}

func (u *Users) measure(ctx context.Context, s pod.State) commands.PodMetrics {
	metrics := commands.PodMetrics{ObjectMeta: metav1.ObjectMeta{Namespace: s.Pod.Namespace, Name: s.Pod.Name, UID: s.Pod.UID}}
	usages, err := agentrpc.RequestUsage(ctx, u.Conn, s.Attempt.Claim)
	metrics.Timestamp = metav1.Now()
	if err != nil {
		metrics.Error = err.Error()
	}
	for _, usage := range usages {
		metrics.Window.Duration = max(metrics.Window.Duration, usage.Window)
		metrics.Containers = append(metrics.Containers, commands.ContainerMetrics{
			Name: usage.Container, Usage: amountsOf(usage), CPUSeconds: usage.CPUTime.Seconds(),
		})
	}
	return metrics
}

func (u *Users) measureNode(ctx context.Context, s node.State) commands.NodeMetrics {
	metrics := commands.NodeMetrics{ObjectMeta: metav1.ObjectMeta{Name: s.Machine.ID}, Capacity: s.Info.Capacity}
	usage, err := agentrpc.RequestNodeUsage(ctx, u.Conn, s.Machine.ID)
	metrics.Timestamp = metav1.Now()
	if err != nil {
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
