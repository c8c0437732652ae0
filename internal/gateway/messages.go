package gateway

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/output"
)

// maxMessageBytes is the kubelet's limit for one termination message.
const maxMessageBytes = 4 << 10

func sourceOf(claim events.Claim) output.Source {
	return output.Source{Namespace: claim.Namespace, Pod: claim.Pod, UID: claim.UID}
}

func hasMessages(status *corev1.PodStatus) bool {
	for range output.Messages(output.Source{}, status) {
		return true
	}
	return false
}

// setMessagesAside stores a report's messages as output, and leaves references.
func (c *Cells) setMessagesAside(ctx context.Context, claim events.Claim, status *corev1.PodStatus) error {
	for message, subject := range output.Messages(sourceOf(claim), status) {
		if !c.DiskLow() {
			if err := c.Output.PutMessage(ctx, subject, (*message)[:min(len(*message), maxMessageBytes)]); err != nil {
				return err
			}
		}
		*message = subject
	}
	return nil
}

// withMessages puts the messages back in a pod that is about to be shown.
func (u *Users) withMessages(ctx context.Context, pod corev1.Pod) (corev1.Pod, error) {
	if !hasMessages(&pod.Status) {
		return pod, nil
	}
	if err := output.FillMessages(&pod, func(subject string) (string, error) { return u.Output.Message(ctx, subject) }); err != nil {
		return pod, unavailable(err)
	}
	return pod, nil
}
