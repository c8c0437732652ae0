package cli

import (
	"context"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// podByNameOrUID gets a pod by name or, if no pod has that name and it looks like a UID, by UID. There
// is no index of UIDs, so that reads the namespace's log.
func podByNameOrUID(ctx context.Context, c *client.Client, target commands.Get) (*corev1.Pod, error) {
	pod, notFound := c.Pod(ctx, target)
	uid := target.Name
	if commands.CodeOf(notFound) != commands.NotFound || target.UID != "" || !mayBeUID(uid) {
		return pod, notFound
	}
	for record, err := range c.Records(ctx, client.LogOptions{Entity: events.PodKey(target.Namespace, "")}) {
		if err != nil {
			return nil, err
		}
		if commit, err := events.Decode(record.Seq, record.Data); err == nil && commit.UID == uid {
			return c.Pod(ctx, commands.Get{Namespace: commit.Namespace, Name: commit.Name, UID: uid})
		}
	}
	return nil, notFound
}

func mayBeUID(name string) bool { return uuid.Validate(name) == nil }
