package cli

import (
	"context"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// A kind is how to get and show one type of object.
type kind[T metav1.Object] struct {
	name events.Kind
	// example is an empty object.
	example T
	get     func(*client.Client, context.Context, commands.Get) (T, error)
	list    func(*client.Client, context.Context, client.Selection) ([]T, error)
	// watch is nil where the kind lacks it.
	watch  func(*client.Client, context.Context, client.Selection) iter.Seq2[[]T, error]
	remove func(*client.Client, context.Context, commands.Delete) (commands.Reply, error)
	// row gives a cell for each of columns, then for each of wideColumns.
	columns, wideColumns []string
	row                  func(object T, now time.Time) []string
	describe             func(*description, T)
}

var podKind = kind[*corev1.Pod]{
	name:        events.KindPod,
	example:     &corev1.Pod{},
	get:         podByNameOrUID,
	list:        (*client.Client).Pods,
	watch:       (*client.Client).WatchPods,
	remove:      (*client.Client).DeletePod,
	columns:     []string{"NAME", "READY", "STATUS", "RESTARTS", "AGE"},
	wideColumns: []string{"IP", "NODE", "STAGE", "MESSAGE"},
	row:         podRow,
	describe:    describePod,
}

var nodeKind = kind[*corev1.Node]{
	name:    events.KindNode,
	example: &corev1.Node{},
	get: func(c *client.Client, ctx context.Context, target commands.Get) (*corev1.Node, error) {
		return c.Node(ctx, target.Name)
	},
	list:  (*client.Client).Nodes,
	watch: (*client.Client).WatchNodes,
	remove: func(c *client.Client, ctx context.Context, target commands.Delete) (commands.Reply, error) {
		return c.DeleteNode(ctx, target.Name)
	},
	columns:     []string{"NAME", "STATUS", "STAGE", "AGE", "VERSION"},
	wideColumns: []string{"INTERNAL-IP", "INSTANCE-TYPE", "PROVIDER-ID"},
	row:         nodeRow,
	describe:    describeNode,
}

var kindsByName = map[events.Kind]kind[metav1.Object]{
	events.KindPod: general(podKind), events.KindNode: general(nodeKind), events.KindDaemonSet: general(daemonSetKind),
	events.KindSecret: general(secretKind), events.KindConfigMap: general(configMapKind),
}

// general lets objects of several kinds stand in one list.
func general[T metav1.Object](k kind[T]) kind[metav1.Object] {
	widen := func(objects []T, err error) ([]metav1.Object, error) {
		wide := make([]metav1.Object, len(objects))
		for i, object := range objects {
			wide[i] = object
		}
		return wide, err
	}
	wide := kind[metav1.Object]{
		name: k.name, example: k.example, remove: k.remove, columns: k.columns, wideColumns: k.wideColumns,
		get: func(c *client.Client, ctx context.Context, target commands.Get) (metav1.Object, error) {
			return k.get(c, ctx, target)
		},
		list: func(c *client.Client, ctx context.Context, selection client.Selection) ([]metav1.Object, error) {
			return widen(k.list(c, ctx, selection))
		},
		row:      func(object metav1.Object, now time.Time) []string { return k.row(object.(T), now) },
		describe: func(d *description, object metav1.Object) { k.describe(d, object.(T)) },
	}
	if k.watch != nil {
		wide.watch = func(c *client.Client, ctx context.Context, selection client.Selection) iter.Seq2[[]metav1.Object, error] {
			return func(yield func([]metav1.Object, error) bool) {
				k.watch(c, ctx, selection)(func(objects []T, err error) bool { return yield(widen(objects, err)) })
			}
		}
	}
	return wide
}

func nodeRow(node *corev1.Node, now time.Time) []string {
	status := "NotReady"
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			status = "Ready"
		}
	}
	if node.Spec.Unschedulable && client.NodeStage(node) != commands.StageTerminating && client.NodeStage(node) != commands.StageTerminated {
		status += ",SchedulingDisabled"
	}
	return []string{
		node.Name, status, string(client.NodeStage(node)), age(node.CreationTimestamp.Time, now), orNone(node.Status.NodeInfo.KubeletVersion),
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
