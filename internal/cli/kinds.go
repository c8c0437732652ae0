package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// A kind is how to get and show one type of object.
type kind[T metav1.Object] struct {
	name  events.Kind
	get   func(*client.Client, context.Context, commands.Get) (T, error)
	list  func(*client.Client, context.Context, client.Selection) ([]T, error)
	watch func(*client.Client, context.Context, client.Selection) iter.Seq2[[]T, error]
	// row gives a cell for each of columns, then for each of wideColumns.
	columns, wideColumns []string
	row                  func(T) []string
	describe             func(*description, T)
}

var podKind = kind[*corev1.Pod]{
	name:        events.KindPod,
	get:         (*client.Client).Pod,
	list:        (*client.Client).Pods,
	watch:       (*client.Client).WatchPods,
	columns:     []string{"NAME", "READY", "STATUS", "RESTARTS", "AGE"},
	wideColumns: []string{"IP", "NODE", "STAGE", "MESSAGE"},
	row:         podRow,
	describe:    describePod,
}

var nodeKind = kind[*corev1.Node]{
	name: events.KindNode,
	get: func(c *client.Client, ctx context.Context, target commands.Get) (*corev1.Node, error) {
		return c.Node(ctx, target.Name)
	},
	list:        (*client.Client).Nodes,
	watch:       (*client.Client).WatchNodes,
	columns:     []string{"NAME", "STATUS", "STAGE", "AGE", "VERSION"},
	wideColumns: []string{"INTERNAL-IP", "INSTANCE-TYPE", "PROVIDER-ID"},
	row:         nodeRow,
	describe:    describeNode,
}

var kindsByName = map[events.Kind]kind[metav1.Object]{events.KindPod: general(podKind), events.KindNode: general(nodeKind)}

// general lets objects of several kinds stand in one list.
func general[T metav1.Object](k kind[T]) kind[metav1.Object] {
	widen := func(objects []T, err error) ([]metav1.Object, error) {
		wide := make([]metav1.Object, len(objects))
		for i, object := range objects {
			wide[i] = object
		}
		return wide, err
	}
	return kind[metav1.Object]{
		name: k.name, columns: k.columns, wideColumns: k.wideColumns,
		get: func(c *client.Client, ctx context.Context, target commands.Get) (metav1.Object, error) {
			return k.get(c, ctx, target)
		},
		list: func(c *client.Client, ctx context.Context, selection client.Selection) ([]metav1.Object, error) {
			return widen(k.list(c, ctx, selection))
		},
		watch: func(c *client.Client, ctx context.Context, selection client.Selection) iter.Seq2[[]metav1.Object, error] {
			return func(yield func([]metav1.Object, error) bool) {
				k.watch(c, ctx, selection)(func(objects []T, err error) bool { return yield(widen(objects, err)) })
			}
		},
		row:      func(object metav1.Object) []string { return k.row(object.(T)) },
		describe: func(d *description, object metav1.Object) { k.describe(d, object.(T)) },
	}
}

func podRow(pod *corev1.Pod) []string {
	ready, restarts := 0, 0
	var lastRestart time.Time
	for _, container := range pod.Status.ContainerStatuses {
		if container.Ready && container.State.Running != nil {
			ready++
		}
		restarts += int(container.RestartCount)
		if last := container.LastTerminationState.Terminated; last != nil && last.FinishedAt.After(lastRestart) {
			lastRestart = last.FinishedAt.Time
		}
	}
	restartsCell := strconv.Itoa(restarts)
	if restarts > 0 && !lastRestart.IsZero() {
		restartsCell += fmt.Sprintf(" (%s ago)", age(lastRestart))
	}
	return []string{
		pod.Name, fmt.Sprintf("%d/%d", ready, len(pod.Spec.Containers)), podStatus(pod), restartsCell, age(pod.CreationTimestamp.Time),
		orNone(pod.Status.PodIP), orNone(pod.Spec.NodeName), string(client.PodStage(pod)), orNone(podMessage(pod)),
	}
}

// podStatus is kubectl's STATUS: the first container's trouble if there is any,
// else the pod's reason, else its phase. Here a pod's own reason also comes
// before a container's for waiting, which it explains.
func podStatus(pod *corev1.Pod) string {
	switch {
	case client.PodStage(pod) == commands.StageDeleted:
		return string(commands.StageDeleted)
	case pod.DeletionTimestamp != nil && !isFinal(pod.Status.Phase):
		return string(commands.StageTerminating)
	case pod.Status.Phase == corev1.PodUnknown:
		return string(corev1.PodUnknown) // What its containers last reported may no longer hold.
	}
	status := cmp.Or(pod.Status.Reason, string(pod.Status.Phase))
	var running bool
	var failure string
	for _, container := range slices.Backward(pod.Status.ContainerStatuses) {
		switch waiting, ended := container.State.Waiting, container.State.Terminated; {
		case ended != nil:
			status = terminatedStatus(ended)
			if ended.ExitCode != 0 {
				failure = status
			}
		case waiting != nil && waiting.Reason != "" && pod.Status.Reason == "":
			status = waiting.Reason
		case container.Ready && container.State.Running != nil:
			running = true
		}
	}
	switch {
	case status != "Completed":
		return status
	case running && isReady(pod):
		return string(corev1.PodRunning)
	case failure != "":
		return failure
	case running:
		return "NotReady"
	}
	return status
}

func terminatedStatus(ended *corev1.ContainerStateTerminated) string {
	switch {
	case ended.Reason != "":
		return ended.Reason
	case ended.Signal != 0:
		return fmt.Sprintf("Signal:%d", ended.Signal)
	}
	return fmt.Sprintf("ExitCode:%d", ended.ExitCode)
}

func podMessage(pod *corev1.Pod) string {
	message := pod.Status.Message
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			message = cmp.Or(message, waiting.Message)
		}
	}
	return message
}

func isFinal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func nodeRow(node *corev1.Node) []string {
	status := "NotReady"
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			status = "Ready"
		}
	}
	return []string{
		node.Name, status, string(client.NodeStage(node)), age(node.CreationTimestamp.Time), orNone(node.Status.NodeInfo.KubeletVersion),
		orNone(nodeAddress(node)), orNone(node.Labels[corev1.LabelInstanceTypeStable]), orNone(node.Spec.ProviderID),
	}
}

func nodeAddress(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}
