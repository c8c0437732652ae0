package gateway

import (
	"context"
	"iter"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/output"
)

// maxMessageBytes is the kubelet's limit for one termination message.
const maxMessageBytes = 4 << 10

// terminationMessages yields each message in a status that a container wrote,
// with the subject at which it is kept. A StartError's is the runtime's own.
func terminationMessages(pod output.Source, status *corev1.PodStatus) iter.Seq2[*string, string] {
	return func(yield func(*string, string) bool) {
		for _, containers := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
			for _, c := range containers {
				for _, ended := range []*corev1.ContainerStateTerminated{c.State.Terminated, c.LastTerminationState.Terminated} {
					if ended == nil || ended.Message == "" || ended.Reason == "StartError" {
						continue
					}
					run, _ := output.ParseContainerID(ended.ContainerID) // No run has the attempt 0.
					pod.Container = c.Name
					if !yield(&ended.Message, pod.MessageSubject(run)) {
						return
					}
				}
			}
		}
	}
}

func sourceOf(claim events.Claim) output.Source {
	return output.Source{Namespace: claim.Namespace, Pod: claim.Pod, UID: claim.UID}
}

func hasMessages(status *corev1.PodStatus) bool {
	for range terminationMessages(output.Source{}, status) {
		return true
	}
	return false
}

// setMessagesAside stores a report's messages as output, and leaves references.
func (c *Cells) setMessagesAside(ctx context.Context, claim events.Claim, status *corev1.PodStatus) error {
	for message, subject := range terminationMessages(sourceOf(claim), status) {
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
	pod.Status = *pod.Status.DeepCopy()
	for message, subject := range terminationMessages(output.Source{Namespace: pod.Namespace, Pod: pod.Name, UID: string(pod.UID)}, &pod.Status) {
		if *message != subject {
			continue // The controller wrote this one.
		}
		var err error
		if *message, err = u.Output.Message(ctx, subject); err != nil {
			return pod, unavailable(err)
		}
	}
	return pod, nil
}
