package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

func newRetry(globals *Globals) *cobra.Command {
	var t target
	var wait bool
	cmd := &cobra.Command{
		Use:   "retry job/NAME... [--wait]",
		Short: "Run the indexes of a failed Job that have not succeeded",
		Long: `Open a failed Job again. The indexes that have succeeded keep their results, and every
other index gets its tries afresh. Of several Jobs, the earlier stages of a pipeline go first.`,
		Example:           "  cellactor retry job/sweep\n  cellactor retry job/sweep job/sum --wait",
		ValidArgsFunction: completeTarget(globals, &t, "jobs"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || len(args) == 1 && !strings.Contains(args[0], "/") {
				return usageError(cmd, "name a Job as job/NAME")
			}
			if err := t.parse(cmd, args); err != nil {
				return err
			}
			if t.kind != events.KindJob {
				return usageError(cmd, "retry works on jobs only")
			}
			c, err := globals.connectToFollow(cmd)
			if err != nil {
				return err
			}
			var retried []commands.Get
			var failures []error
			for _, target := range inPipelineOrder(cmd.Context(), c, t.named()) {
				ctx, cancel := context.WithTimeout(cmd.Context(), commandTimeout)
				reply, err := c.RetryJob(ctx, target)
				cancel()
				switch code := commands.CodeOf(err); {
				case err == nil:
					fmt.Fprintf(cmd.OutOrStdout(), "job/%s retried\n", target.Name)
					retried = append(retried, repliedTo(reply))
				case code == "" || code == commands.Unavailable:
					return err
				default:
					failures = append(failures, err)
				}
			}
			failed := report(cmd.ErrOrStderr(), failures)
			if !wait {
				return failed
			}
			return cmp.Or(jobWaiter{cmd: cmd, client: c, condition: forFinished}.awaitAll(cmd.Context(), retried), failed)
		},
	}
	addNamespaceFlag(cmd, &t.namespaceFlag)
	cmd.Flags().BoolVar(&wait, "wait", false, "wait for the end, and exit with 1 if a Job fails again")
	return cmd
}

// inPipelineOrder puts each Job after those that it needs, whose old failure would otherwise fail it again at once.
func inPipelineOrder(ctx context.Context, c *client.Client, jobs []commands.Get) (ordered []commands.Get) {
	left := map[string]commands.Get{}
	for _, target := range jobs {
		left[target.Name] = target
	}
	var place func(name string)
	place = func(name string) {
		target, named := left[name]
		if !named {
			return
		}
		delete(left, name)
		if found, err := c.Job(ctx, target); err == nil { // The retry meets the error again, and reports it.
			for _, earlier := range needsOf(found) {
				place(earlier)
			}
		}
		ordered = append(ordered, target)
	}
	for _, target := range jobs {
		place(target.Name)
	}
	return ordered
}

// repliedTo names the object that a command has acted on.
func repliedTo(reply commands.Reply) commands.Get {
	return commands.Get{Namespace: reply.Namespace, Name: reply.Name, UID: reply.UID}
}
