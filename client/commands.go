package client

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
)

// WriteOptions modify a command.
type WriteOptions struct {
	// DryRun gives the answer without the effect.
	DryRun bool
}

// CreatePod returns once the pod is in the log. If a pod of that name is
// terminating, it waits for the name.
func (c *Client) CreatePod(ctx context.Context, pod *corev1.Pod, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.CreatePod, typed(pod), options)
}

// UpdatePod replaces a pod's manifest.
func (c *Client) UpdatePod(ctx context.Context, pod *corev1.Pod, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.UpdatePod, typed(pod), options)
}

// DeletePod returns once the deletion is in the log. The name is free when the
// pod reaches commands.StageDeleted.
func (c *Client) DeletePod(ctx context.Context, target commands.Delete) (commands.Reply, error) {
	return command(ctx, c, commands.DeletePod, target, WriteOptions{})
}

// DebugPod returns once the ephemeral container is in the log. Its node starts it soon after.
func (c *Client) DebugPod(ctx context.Context, debug commands.Debug) (commands.Reply, error) {
	return command(ctx, c, commands.DebugPod, debug, WriteOptions{})
}

// RenewLease puts off the deletion of a pod that has the annotation cellactor/lease.
func (c *Client) RenewLease(ctx context.Context, pod commands.Get) error {
	_, err := request[commands.Reply](ctx, c, commands.RenewLease, nil, pod)
	return err
}

// Down has the controller delete every pod, end every cell and stop. It returns
// at once with what remains, and may be repeated to see progress.
func (c *Client) Down(ctx context.Context) (commands.Remaining, error) {
	reply, err := command(ctx, c, commands.Down, struct{}{}, WriteOptions{})
	if err != nil {
		return commands.Remaining{}, err
	}
	if reply.Remaining == nil {
		return commands.Remaining{}, errors.New("the controller did not say what remains")
	}
	return *reply.Remaining, nil
}

func command[Body any](ctx context.Context, c *Client, subject string, body Body, options WriteOptions) (commands.Reply, error) {
	return valueOf(request[commands.Reply](ctx, c, subject, headerOf(options), body))
}

// headerOf gives the header of a new command.
func headerOf(options WriteOptions) nats.Header {
	header := nats.Header{commands.HeaderMessageID: {uuid.NewString()}}
	if options.DryRun {
		header.Set(commands.HeaderDryRun, "true")
	}
	return header
}

func typed(pod *corev1.Pod) corev1.Pod {
	manifest := *pod
	manifest.APIVersion, manifest.Kind = "v1", "Pod"
	return manifest
}
