package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
)

// relistAbove is the number of pods above which listing the remaining pods is faster than asking for each.
const relistAbove = 100

// deletePods deletes the pods as one set. The target either names them, or selected them in a listing.
func (o *deleteOptions) deletePods(cmd *cobra.Command, c *client.Client, t *target, pods []commands.Get) error {
	replies, err := o.sendDeletion(cmd.Context(), c, t, pods)
	if err != nil {
		return err
	}
	var deleted []commands.Get
	var failures []error
	out := bufio.NewWriter(cmd.OutOrStdout())
	for i, pod := range pods {
		switch reply := replies[i]; {
		case reply.OK:
			fmt.Fprintf(out, "pod %q deleted\n", pod.Name)
			pod.UID = reply.UID
			deleted = append(deleted, pod)
		case reply.Error.Code != commands.NotFound || !o.ignoreNotFound:
			failures = append(failures, reply.Error)
		}
	}
	failed := cmp.Or(out.Flush(), report(cmd.ErrOrStderr(), failures))
	if !o.wait {
		return failed
	}
	ctx, cancel := withTimeout(cmd.Context(), o.timeout)
	defer cancel()
	if len(deleted) > relistAbove {
		if deleted, err = stillListed(cmd.Context(), c, deleted); err != nil {
			return err
		}
	}
	return cmp.Or(awaitDeletion(ctx, cmd, c, deleted), failed)
}

// sendDeletion gives the controller's answer for each of the pods.
func (o *deleteOptions) sendDeletion(ctx context.Context, c *client.Client, t *target, pods []commands.Get) ([]commands.Reply, error) {
	var grace *int64
	if o.grace >= 0 || o.force {
		grace = new(max(o.grace, 0))
	}
	if len(pods) == 1 && len(t.named()) == 1 {
		return deleteOnePod(ctx, c, commands.Delete{
			Namespace: pods[0].Namespace, Name: pods[0].Name, UID: pods[0].UID, GracePeriodSeconds: grace,
		})
	}
	// The controller takes no field selector, so the pods that such a selector has picked are sent by name.
	if len(t.named()) > 0 || t.fieldSelector != "" {
		reply, err := c.DeletePods(ctx, commands.DeleteSet{Pods: pods, GracePeriodSeconds: grace}, client.WriteOptions{})
		return reply.Items, err
	}
	set := commands.DeleteSet{Namespace: t.namespace(), AllNamespaces: t.allNamespaces, All: !t.hasSelector(), GracePeriodSeconds: grace}
	if t.hasSelector() {
		set.LabelSelector = t.selector
	}
	reply, err := c.DeletePods(ctx, set, client.WriteOptions{})
	if err != nil {
		return nil, err
	}
	replies := make([]commands.Reply, len(pods))
	for i, pod := range pods {
		replies[i] = commands.Reply{OK: reply.OK, UID: pod.UID}
	}
	return replies, nil
}

func deleteOnePod(ctx context.Context, c *client.Client, pod commands.Delete) ([]commands.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	reply, err := c.DeletePod(ctx, pod)
	if code := commands.CodeOf(err); code != "" && code != commands.Unavailable {
		return []commands.Reply{{Error: commands.Refuse(code, "%v", err)}}, nil
	}
	return []commands.Reply{reply}, err
}

// stillListed leaves out the pods that are gone. Most of a large set are, since they had no cell.
func stillListed(ctx context.Context, c *client.Client, pods []commands.Get) ([]commands.Get, error) {
	namespaces, listed := map[string]bool{}, map[commands.Get]bool{}
	for _, pod := range pods {
		namespaces[pod.Namespace] = true
	}
	for namespace := range namespaces {
		left, err := c.Pods(ctx, client.Selection{Namespace: namespace})
		if err != nil {
			return nil, err
		}
		for _, pod := range left {
			listed[client.TargetOf(pod)] = true
		}
	}
	return slices.DeleteFunc(pods, func(pod commands.Get) bool { return !listed[pod] }), nil
}

func awaitDeletion(ctx context.Context, cmd *cobra.Command, c *client.Client, pods []commands.Get) error {
	return waiter{goal: goals[forDelete]}.await(ctx, cmd, c, pods)
}
