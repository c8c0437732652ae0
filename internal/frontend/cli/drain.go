package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

func newDrain(globals *Globals) *cobra.Command {
	var o nodeOptions
	var force, wait bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "drain NODE...",
		Short: "Cordon nodes, and move their pods off them",
		Long: `Cordon nodes, and stop their pods gracefully so that they move. A pod with
restartPolicy Never cannot move: drain waits for it to finish, or with --force stops
and fails it. Daemon pods stay. The drain goes on if this command is interrupted;
uncordon ends it.`,
		Example: `  cellactor drain gpu-box
  cellactor drain -l rack=a --force --timeout 5m`,
		RunE: func(cmd *cobra.Command, args []string) error {
			drain := func(c *client.Client, ctx context.Context, name string, options client.WriteOptions) (commands.Reply, error) {
				return c.DrainNode(ctx, commands.Drain{Name: name, Force: force}, options)
			}
			c, nodes, failed := o.each(cmd, globals, args, "cordoned", drain)
			if !wait || o.dry != dryRunNone {
				return failed
			}
			ctx, cancel := withTimeout(cmd.Context(), timeout)
			defer cancel()
			for _, name := range nodes {
				if err := awaitDrain(ctx, cmd, c, name); err != nil {
					return err
				}
				fmt.Fprintf(cmd.OutOrStdout(), "node/%s drained\n", name)
			}
			return failed
		},
	}
	o.addFlags(cmd, globals)
	flags := cmd.Flags()
	flags.BoolVar(&force, "force", false, "stop and fail the pods that cannot move, rather than wait for them")
	flags.BoolVar(&wait, "wait", true, "wait until the pods are gone")
	flags.DurationVar(&timeout, "timeout", 0, "how long to wait; 0 means without limit")
	flags.Bool("ignore-daemonsets", true, "leave daemon pods where they are, as is done anyway")
	flags.Bool("delete-emptydir-data", true, "move pods though their emptyDirs are lost, as is done anyway")
	return cmd
}

func awaitDrain(ctx context.Context, cmd *cobra.Command, c *client.Client, name string) error {
	warned := false
	return pollUntil(ctx, cmd, func(progress *Progress) (string, error) {
		node, err := c.Node(ctx, name)
		switch {
		case err != nil || node.Annotations[commands.PodAnnotation] == "":
			return "", err
		case !node.Spec.Unschedulable:
			return "", fmt.Errorf("node/%s has been uncordoned", name)
		case !warned && podspec.NodeCondition(node.Status, corev1.NodeReady).Status == corev1.ConditionUnknown:
			warned = true
			progress.Clear()
			warn(cmd.ErrOrStderr(), "node/%s is silent, so its pods cannot be stopped, "+
				"and the drain lasts until it returns or their healthcheck timeouts pass; cellactor delete node %s ends the wait", name, name)
		}
		return fmt.Sprintf("the pod %s to leave node/%s", node.Annotations[commands.PodAnnotation], name), nil
	})
}
