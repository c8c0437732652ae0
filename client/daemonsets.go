package client

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// ApplyDaemonSet creates or replaces a DaemonSet. If one of that name is
// terminating, it waits for the name.
func (c *Client) ApplyDaemonSet(ctx context.Context, set *appsv1.DaemonSet, options WriteOptions) (commands.Reply, error) {
	manifest := *set
	manifest.TypeMeta = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}
	return Objects{Client: c, Kind: events.KindDaemonSet}.Apply(ctx, &manifest, options)
}

// DeleteDaemonSet returns once the deletion is in the log. The set can be found
// until its pods are gone.
func (c *Client) DeleteDaemonSet(ctx context.Context, target commands.Delete) (commands.Reply, error) {
	return command(ctx, c, commands.DeleteDaemonSet, target, WriteOptions{})
}

// DaemonSet gets one DaemonSet.
func (c *Client) DaemonSet(ctx context.Context, target commands.Get) (*appsv1.DaemonSet, error) {
	return request[appsv1.DaemonSet](ctx, c, commands.GetDaemonSet, nil, target)
}

// DaemonSets lists DaemonSets in order of namespace and name.
func (c *Client) DaemonSets(ctx context.Context, selection Selection) ([]*appsv1.DaemonSet, error) {
	return list[appsv1.DaemonSet](ctx, c, commands.ListDaemonSets, selection)
}
