package cli

import (
	"bytes"
	"context"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// podByNameOrUID takes a name that no pod has, and that looks like a UID, for one.
// Only the log knows whose it is, so that reads the namespace's.
func podByNameOrUID(c *client.Client, ctx context.Context, target commands.Get) (*corev1.Pod, error) { //nolint:revive // It stands in for a method.
	pod, notFound := c.Pod(ctx, target)
	uid := target.Name
	if commands.CodeOf(notFound) != commands.NotFound || target.UID != "" || !mayBeUID(uid) {
		return pod, notFound
	}
	for record, err := range c.Records(ctx, client.LogOptions{Entity: events.PodKey(target.Namespace, "")}) {
		if err != nil {
			return nil, err
		}
		if !bytes.Contains(record.Data, []byte(uid)) {
			continue
		}
		if commit, err := events.Decode(record.Seq, record.Data); err == nil && commit.UID == uid {
			return c.Pod(ctx, commands.Get{Namespace: commit.Namespace, Name: commit.Name, UID: uid})
		}
	}
	return nil, notFound
}

func mayBeUID(name string) bool { return uuid.Validate(name) == nil }
