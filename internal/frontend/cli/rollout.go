package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/cellactor/cellactor/events"
)

func newRollout(globals *Globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rollout",
		Short:   "Follow the rollout of a daemon set",
		Example: "  cellactor rollout status ds/logs",
		RunE:    needSubcommand,
	}
	cmd.AddCommand(newRolloutStatus(globals))
	return cmd
}

func newRolloutStatus(globals *Globals) *cobra.Command {
	var t target
	var watch bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:               "status daemonset/NAME",
		Short:             "Wait until all of a daemon set's pods are up to date and available",
		Example:           "  cellactor rollout status ds/logs --timeout 5m",
		ValidArgsFunction: completeTarget(globals, &t, "daemonsets"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := t.parse(cmd, args); err != nil && len(args) > 0 {
				return err
			}
			if t.kind != events.KindDaemonSet || len(t.names) != 1 {
				return usageError(cmd, "name one daemon set, as in ds/NAME")
			}
			c, err := globals.connectToFollow(cmd)
			if err != nil {
				return err
			}
			ctx, cancel := withTimeout(cmd.Context(), timeout)
			defer cancel()
			name := t.named()[0]
			last := ""
			return pollUntil(ctx, cmd, func(progress *Progress) (string, error) {
				set, err := c.DaemonSet(ctx, name)
				if err != nil {
					return "", err
				}
				line, done, err := rolloutStatus(set)
				if err == nil && line != last {
					progress.Clear()
					_, err = fmt.Fprintln(cmd.OutOrStdout(), line)
				}
				last = line
				if done || !watch {
					return "", err
				}
				return "the rollout of daemonset/" + set.Name, err
			})
		},
	}
	addNamespaceFlag(cmd, &t.namespaceFlag)
	cmd.Flags().BoolVarP(&watch, "watch", "w", true, "wait until the rollout is done")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "how long to wait; 0 means without limit")
	return cmd
}

// rolloutStatus is in kubectl's words.
func rolloutStatus(set *appsv1.DaemonSet) (line string, done bool, err error) {
	waiting := fmt.Sprintf("Waiting for daemon set %q rollout to finish:", set.Name)
	switch s := set.Status; {
	case set.DeletionTimestamp != nil:
		return "", false, fmt.Errorf("daemonset/%s is being deleted", set.Name)
	case set.Spec.UpdateStrategy.Type != appsv1.RollingUpdateDaemonSetStrategyType:
		return "", false, errors.New("rollout status is only available for RollingUpdate strategy type")
	case s.ObservedGeneration < set.Generation:
		return "Waiting for daemon set spec update to be observed...", false, nil
	case s.UpdatedNumberScheduled < s.DesiredNumberScheduled:
		return fmt.Sprintf("%s %d out of %d new pods have been updated...",
			waiting, s.UpdatedNumberScheduled, s.DesiredNumberScheduled), false, nil
	case s.NumberAvailable < s.DesiredNumberScheduled:
		return fmt.Sprintf("%s %d of %d updated pods are available...", waiting, s.NumberAvailable, s.DesiredNumberScheduled), false, nil
	}
	return fmt.Sprintf("daemon set %q successfully rolled out", set.Name), true, nil
}
