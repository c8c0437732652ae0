package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
)

type deleteOptions struct {
	target
	dry                              dryRun
	grace                            int64
	timeout                          time.Duration
	wait, force, now, ignoreNotFound bool
}

func newDelete(globals *Globals) *cobra.Command {
	var o deleteOptions
	cmd := &cobra.Command{
		Use:   "delete (pod NAME... | pods -l SELECTOR | pods --all | -f FILE)",
		Short: "Delete pods",
		Long:  "Delete pods. Their containers get TERM, the grace period, then KILL. It returns when the names are free.",
		Example: `  cellactor delete pod web
  cellactor delete pods -l batch=7 --wait=false
  cellactor delete -f pod.yaml --grace-period 0`,
		ValidArgsFunction: completeTarget(globals, &o.target, "pods"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.parsePods(cmd, args); err != nil {
				return err
			}
			if o.now {
				if o.grace >= 0 {
					return usageError(cmd, "--now cannot be combined with --grace-period")
				}
				o.grace = 1
			}
			pods := o.named()
			c, err := globals.connectToFollow(cmd)
			if err != nil {
				return err
			}
			if len(pods) == 0 {
				listed, err := c.Pods(cmd.Context(), o.selection())
				if err != nil {
					return err
				}
				for _, pod := range listed {
					pods = append(pods, identify(pod))
				}
				o.ignoreNotFound = true
			}
			if len(pods) == 0 {
				o.noteNothingFound(cmd.ErrOrStderr())
			}
			if o.dry != dryRunNone {
				return o.rehearse(cmd, c, pods)
			}
			return o.delete(cmd, c, pods)
		},
	}
	o.addFlags(cmd)
	o.dry.addFlag(cmd)
	flags := cmd.Flags()
	flags.Lookup("dry-run").Usage = "say what would be deleted, and delete nothing"
	flags.BoolVar(&o.now, "now", false, "the same as --grace-period 1")
	flags.BoolVar(&o.all, "all", false, "delete every pod of the namespace")
	flags.Int64Var(&o.grace, "grace-period", -1, "seconds between TERM and KILL; negative means the pod's own")
	flags.BoolVar(&o.force, "force", false, "KILL at once, unless --grace-period is given")
	flags.BoolVar(&o.wait, "wait", true, "wait until the names are free")
	flags.DurationVar(&o.timeout, "timeout", 0, "how long to wait; 0 means without limit")
	flags.BoolVar(&o.ignoreNotFound, "ignore-not-found", false, "say nothing of a pod that does not exist")
	return cmd
}

// rehearse says what would be deleted.
func (o *deleteOptions) rehearse(cmd *cobra.Command, c *client.Client, pods []commands.Get) error {
	var failures []error
	for _, pod := range pods {
		found, err := c.Pod(cmd.Context(), pod)
		if err == nil && client.PodStage(found) == commands.StageDeleted {
			err = commands.Refuse(commands.NotFound, "pod %q not found", pod.Name)
		}
		switch {
		case err == nil:
			fmt.Fprintf(cmd.OutOrStdout(), "pod %q deleted%s\n", pod.Name, o.dry.suffix())
		case commands.CodeOf(err) != commands.NotFound:
			return err
		case !o.ignoreNotFound:
			failures = append(failures, err)
		}
	}
	return report(cmd.ErrOrStderr(), failures)
}

func (o *deleteOptions) delete(cmd *cobra.Command, c *client.Client, pods []commands.Get) error {
	var grace *int64
	if o.grace >= 0 || o.force {
		grace = new(max(o.grace, 0))
	}
	var deleted []commands.Get
	var failures []error
	for _, pod := range pods {
		ctx, cancel := context.WithTimeout(cmd.Context(), commandTimeout)
		reply, err := c.DeletePod(ctx, commands.Delete{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, GracePeriodSeconds: grace})
		cancel()
		switch code := commands.CodeOf(err); {
		case err == nil:
			fmt.Fprintf(cmd.OutOrStdout(), "pod %q deleted\n", pod.Name)
			pod.UID = reply.UID
			deleted = append(deleted, pod)
		case code == "" || code == commands.Unavailable:
			return err
		case code != commands.NotFound || !o.ignoreNotFound:
			failures = append(failures, err)
		}
	}
	failed := report(cmd.ErrOrStderr(), failures)
	if !o.wait {
		return failed
	}
	ctx := cmd.Context()
	if o.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	return cmp.Or(awaitDeletion(ctx, cmd, c, deleted), failed)
}

func awaitDeletion(ctx context.Context, cmd *cobra.Command, c *client.Client, pods []commands.Get) error {
	return waiter{goal: goals[forDelete]}.await(ctx, cmd, c, pods)
}
