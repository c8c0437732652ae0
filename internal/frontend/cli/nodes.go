package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// nodeOptions are what the commands that change nodes share.
type nodeOptions struct {
	target
	dry       dryRun
	overwrite bool
}

func (o *nodeOptions) addFlags(cmd *cobra.Command, globals *Globals) {
	o.kind = events.KindNode
	cmd.Flags().StringVarP(&o.selector, "selector", "l", "", "a label selector, such as rack=a")
	cmd.Flags().BoolVar(&o.all, "all", false, "every node")
	o.dry.addFlag(cmd)
	cmd.Flags().Lookup("dry-run").Usage = "check and change nothing"
	cmd.ValidArgsFunction = func(cmd *cobra.Command, _ []string, rest string) ([]string, cobra.ShellCompDirective) {
		return completeTarget(globals, &o.target, "nodes")(cmd, []string{"nodes"}, rest)
	}
}

// A nodeChange is one command to one node.
type nodeChange func(*client.Client, context.Context, string, client.WriteOptions) (commands.Reply, error)

// each applies a change to the chosen nodes, and gives the names of the nodes that took it. It accepts
// NAME…, as kubectl's cordon does, and node NAME… or node/NAME…, as kubectl's label does.
func (o *nodeOptions) each(
	cmd *cobra.Command, globals *Globals, args []string, did string, change nodeChange,
) (c *client.Client, changed []string, err error) {
	if len(args) == 0 || !strings.Contains(args[0], "/") && kindNamed(args[0]).Resource == nil {
		args = slices.Insert(args, 0, "nodes")
	}
	if err := o.parse(cmd, args); err != nil {
		return nil, nil, err
	}
	if o.kind != events.KindNode {
		return nil, nil, usageError(cmd, "%s works on nodes; change a %s with apply", cmd.Name(), o.kind)
	}
	if err := o.requireChoice(cmd); err != nil {
		return nil, nil, err
	}
	if c, err = globals.connectToFollow(cmd); err != nil {
		return nil, nil, err
	}
	nodes, failures, err := fetch(cmd.Context(), c, &o.target)
	if err != nil {
		return nil, nil, err
	}
	if len(nodes)+len(failures) == 0 {
		o.noteNothingFound(cmd.ErrOrStderr())
	}
	for _, node := range nodes {
		ctx, cancel := context.WithTimeout(cmd.Context(), commandTimeout)
		reply, err := change(c, ctx, node.GetName(), client.WriteOptions{DryRun: o.dry != dryRunNone})
		cancel()
		already := ""
		switch {
		case commands.CodeOf(err) == "" && err != nil:
			return nil, nil, err
		case err != nil:
			failures = append(failures, fmt.Errorf("node/%s: %w", node.GetName(), err))
		default:
			if reply.Unchanged {
				already = "already "
			}
			changed = append(changed, node.GetName())
			fmt.Fprintf(cmd.OutOrStdout(), "node/%s %s%s%s\n", node.GetName(), already, did, o.dry.suffix(reply))
		}
	}
	return c, changed, report(cmd.ErrOrStderr(), failures)
}

// splitChanges parts the names from the changes after them, which have = or : or end in -.
func splitChanges(args []string) (names, changes []string) {
	at := slices.IndexFunc(args, func(arg string) bool { return strings.ContainsAny(arg, "=:") || strings.HasSuffix(arg, "-") })
	if at < 0 {
		return args, nil
	}
	return args[:at:at], args[at:]
}

func newLabel(globals *Globals) *cobra.Command {
	var o nodeOptions
	cmd := &cobra.Command{
		Use:   "label node NAME... KEY=VALUE... KEY-...",
		Short: "Set and remove the labels of nodes",
		Example: `  cellactor label node gpu-box rack=a
  cellactor label node gpu-box rack=b --overwrite
  cellactor label nodes --all rack-`,
		RunE: func(cmd *cobra.Command, args []string) error {
			names, changes := splitChanges(args)
			labels := map[string]*string{}
			did := "unlabeled"
			for _, change := range changes {
				if key, value, sets := strings.Cut(change, "="); sets {
					labels[key] = &value
					did = "labeled"
				} else if key, removes := strings.CutSuffix(change, "-"); removes {
					labels[key] = nil
				} else {
					return usageError(cmd, "%q is neither KEY=VALUE nor KEY-", change)
				}
			}
			if len(labels) == 0 || len(labels) < len(changes) {
				return usageError(cmd, "give at least one KEY=VALUE or KEY-, and each key once")
			}
			label := func(c *client.Client, ctx context.Context, name string, options client.WriteOptions) (commands.Reply, error) {
				return c.LabelNode(ctx, commands.Label{Name: name, Labels: labels, Overwrite: o.overwrite}, options)
			}
			_, _, err := o.each(cmd, globals, names, did, label)
			return err
		},
	}
	o.addFlags(cmd, globals)
	cmd.Flags().BoolVar(&o.overwrite, "overwrite", false, "let a label change its value")
	return cmd
}

func newTaint(globals *Globals) *cobra.Command {
	var o nodeOptions
	cmd := &cobra.Command{
		Use:   "taint node NAME... KEY[=VALUE]:EFFECT... KEY[:EFFECT]-...",
		Short: "Add and remove the taints of nodes",
		Example: `  cellactor taint node gpu-box dedicated=training:NoSchedule
  cellactor taint node gpu-box dedicated-`,
		RunE: func(cmd *cobra.Command, args []string) error {
			names, changes := splitChanges(args)
			request := commands.Taint{Overwrite: o.overwrite}
			did := "untainted"
			for _, change := range changes {
				text, removes := strings.CutSuffix(change, "-")
				pair, effect, _ := strings.Cut(text, ":")
				key, value, _ := strings.Cut(pair, "=")
				taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
				if removes {
					request.Remove = append(request.Remove, taint)
				} else {
					request.Add = append(request.Add, taint)
					did = "tainted"
				}
			}
			if len(changes) == 0 {
				return usageError(cmd, "give at least one KEY[=VALUE]:EFFECT or KEY-")
			}
			taint := func(c *client.Client, ctx context.Context, name string, options client.WriteOptions) (commands.Reply, error) {
				request.Name = name
				return c.TaintNode(ctx, request, options)
			}
			_, _, err := o.each(cmd, globals, names, did, taint)
			return err
		},
	}
	o.addFlags(cmd, globals)
	cmd.Flags().BoolVar(&o.overwrite, "overwrite", false, "let a taint change its value")
	return cmd
}

func newCordon(globals *Globals) *cobra.Command {
	return plainNodeCommand(globals, "cordon", "Keep new pods off nodes", (*client.Client).CordonNode)
}

func newUncordon(globals *Globals) *cobra.Command {
	return plainNodeCommand(globals, "uncordon", "Let nodes take pods again, after cordon or drain", (*client.Client).UncordonNode)
}

func plainNodeCommand(globals *Globals, verb, short string, change nodeChange) *cobra.Command {
	var o nodeOptions
	cmd := &cobra.Command{
		Use: verb + " NODE...", Short: short, Example: "  cellactor " + verb + " gpu-box",
		RunE: func(cmd *cobra.Command, args []string) error {
			_, _, err := o.each(cmd, globals, args, verb+"ed", change)
			return err
		},
	}
	o.addFlags(cmd, globals)
	return cmd
}
