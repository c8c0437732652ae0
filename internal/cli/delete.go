package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
)

type deleteOptions struct {
	target
	paths                       []string
	grace                       int64
	timeout                     time.Duration
	wait, force, ignoreNotFound bool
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
			pods, err := o.named(cmd, args)
			if err != nil {
				return err
			}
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
			return o.delete(cmd, c, pods)
		},
	}
	o.addFlags(cmd)
	addFilenameFlag(cmd, &o.paths)
	flags := cmd.Flags()
	flags.BoolVar(&o.all, "all", false, "delete every pod of the namespace")
	flags.Int64Var(&o.grace, "grace-period", -1, "seconds between TERM and KILL; negative means the pod's own")
	flags.BoolVar(&o.force, "force", false, "KILL at once, unless --grace-period is given")
	flags.BoolVar(&o.wait, "wait", true, "wait until the names are free")
	flags.DurationVar(&o.timeout, "timeout", 0, "how long to wait; 0 means without limit")
	flags.BoolVar(&o.ignoreNotFound, "ignore-not-found", false, "say nothing of a pod that does not exist")
	return cmd
}

// named gives the pods that arguments or files name, and none for a selector.
func (o *deleteOptions) named(cmd *cobra.Command, args []string) (pods []commands.Get, err error) {
	if len(o.paths) == 0 {
		err = o.parsePods(cmd, args)
		for _, name := range o.names {
			pods = append(pods, commands.Get{Namespace: o.namespace(), Name: name})
		}
		return pods, err
	}
	if len(args) > 0 || o.selector != "" || o.all || o.allNamespaces {
		return nil, usageError(cmd, "-f cannot be combined with names, --selector, --all or --all-namespaces")
	}
	inputs, err := readInputs(cmd, o.paths, o.namespaceFlag)
	if err != nil {
		return nil, err
	}
	for _, in := range inputs {
		if in.pod.Name == "" {
			return nil, in.blame(errors.New("metadata.name: is required to delete a pod"))
		}
		pods = append(pods, identify(in.pod))
	}
	return pods, nil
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
