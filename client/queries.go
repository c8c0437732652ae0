package client

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A Selection picks objects. Its zero value picks all.
type Selection struct {
	// Namespace is empty for all namespaces. Nodes have none.
	Namespace     string
	LabelSelector string
	// FieldSelector takes the fields that Kubernetes does, as in "status.phase=Running".
	FieldSelector string
}

// TargetOf names an object with its UID, so that a later object of the same name is not mistaken for it.
func TargetOf(object metav1.Object) commands.Get {
	return commands.Get{Namespace: object.GetNamespace(), Name: object.GetName(), UID: string(object.GetUID())}
}

// Pod gets one pod.
func (c *Client) Pod(ctx context.Context, target commands.Get) (*corev1.Pod, error) {
	return request[corev1.Pod](ctx, c, commands.GetPod, nil, target)
}

// Outlook says what holds up a pod that waits for a cell, or for a cloud during its dispatch.
func (c *Client) Outlook(ctx context.Context, target commands.Get) (*commands.Outlook, error) {
	return request[commands.Outlook](ctx, c, commands.PodOutlook, nil, target)
}

// Node gets one node.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	return request[corev1.Node](ctx, c, commands.GetNode, nil, commands.Get{Name: name})
}

// Pods lists pods in order of namespace and name.
func (c *Client) Pods(ctx context.Context, selection Selection) ([]*corev1.Pod, error) {
	return list[corev1.Pod](ctx, c, commands.ListPods, selection)
}

// Nodes lists the nodes that are not terminated, in order of name.
func (c *Client) Nodes(ctx context.Context, selection Selection) ([]*corev1.Node, error) {
	selection.Namespace = ""
	return list[corev1.Node](ctx, c, commands.ListNodes, selection)
}

// TopPods measures the running pods, in order of namespace and name.
func (c *Client) TopPods(ctx context.Context, selection Selection) ([]*commands.PodMetrics, error) {
	return list[commands.PodMetrics](ctx, c, commands.TopPods, selection)
}

// PodStage reads the stage from a pod's conditions.
func PodStage(pod *corev1.Pod) commands.Stage {
	return commands.Stage(podspec.Condition(pod.Status, commands.StageCondition).Reason)
}

// HasExpired reports whether a pod has finished so long ago that it has given up its name, and is not listed.
func HasExpired(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == commands.ExpiredCondition })
}

// IsGone reports whether a pod is deleted or has expired.
func IsGone(pod *corev1.Pod) bool { return PodStage(pod) == commands.StageDeleted || HasExpired(pod) }

// NodeStage reads the stage from a node's conditions.
func NodeStage(node *corev1.Node) commands.Stage {
	return commands.Stage(podspec.NodeCondition(node.Status, commands.StageCondition).Reason)
}
