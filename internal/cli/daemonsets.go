package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/podspec"
)

var daemonSetKind = kind[*appsv1.DaemonSet]{
	name:        events.KindDaemonSet,
	example:     &appsv1.DaemonSet{},
	get:         (*client.Client).DaemonSet,
	list:        (*client.Client).DaemonSets,
	remove:      (*client.Client).DeleteDaemonSet,
	columns:     []string{"NAME", "DESIRED", "CURRENT", "READY", "UP-TO-DATE", "AVAILABLE", "NODE SELECTOR", "AGE"},
	wideColumns: []string{"CONTAINERS", "IMAGES", "SELECTOR"},
	row:         daemonSetRow,
	describe:    describeDaemonSet,
}

func daemonSetRow(set *appsv1.DaemonSet, now time.Time) []string {
	var names, images []string
	for _, container := range set.Spec.Template.Spec.Containers {
		names, images = append(names, container.Name), append(images, container.Image)
	}
	s := set.Status
	return []string{
		set.Name, fmt.Sprint(s.DesiredNumberScheduled), fmt.Sprint(s.CurrentNumberScheduled), fmt.Sprint(s.NumberReady),
		fmt.Sprint(s.UpdatedNumberScheduled), fmt.Sprint(s.NumberAvailable), labels.FormatLabels(set.Spec.Template.Spec.NodeSelector), age(set.CreationTimestamp.Time, now),
		strings.Join(names, ","), strings.Join(images, ","), metav1.FormatLabelSelector(set.Spec.Selector),
	}
}

func describeDaemonSet(d *description, set *appsv1.DaemonSet) {
	d.metadata(set.ObjectMeta)
	if set.DeletionTimestamp != nil {
		d.time("Deleting Since", *set.DeletionTimestamp)
	}
	strategy, s := string(set.Spec.UpdateStrategy.Type), set.Status
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		strategy += ", with at most " + rolling.MaxUnavailable.String() + " unavailable"
	}
	d.field("Selector", metav1.FormatLabelSelector(set.Spec.Selector))
	d.field("Node Selector", labels.FormatLabels(set.Spec.Template.Spec.NodeSelector))
	d.field("Strategy", strategy)
	d.field("Pods", fmt.Sprintf("%d desired, %d current, %d ready, %d up to date, %d available, %d misscheduled",
		s.DesiredNumberScheduled, s.CurrentNumberScheduled, s.NumberReady, s.UpdatedNumberScheduled, s.NumberAvailable, s.NumberMisscheduled))
	d.section("Containers", func() {
		for _, container := range podspec.Containers(&corev1.Pod{Spec: set.Spec.Template.Spec}) {
			d.section(container.Name, func() { describeContainer(d, container, nil) })
		}
	})
}

func awaitDaemonSets(ctx context.Context, cmd *cobra.Command, c *client.Client, sets []commands.Get) error {
	for _, set := range sets {
		err := pollUntil(ctx, cmd, func(*Progress) (waitingFor string, err error) {
			if _, err = c.DaemonSet(ctx, set); commands.CodeOf(err) == commands.NotFound {
				return "", nil
			}
			return "the pods of daemonset/" + set.Name + " to end", err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// pollUntil asks until there is nothing more to wait for, and shows what there is meanwhile.
func pollUntil(ctx context.Context, cmd *cobra.Command, check func(*Progress) (waitingFor string, err error)) error {
	const every = 200 * time.Millisecond
	progress, last := NewProgress(cmd.ErrOrStderr()), "an answer"
	defer progress.Clear()
	for {
		switch waitingFor, err := check(progress); {
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			return fmt.Errorf("timed out waiting for %s", last)
		case errors.Is(err, client.ErrNoController): // It may be restarting.
		case err != nil || waitingFor == "":
			return err
		default:
			last = waitingFor
			progress.Set("waiting for %s", last)
		}
		backoff.Sleep(ctx, every)
		if err := cmd.Context().Err(); err != nil {
			return err
		}
	}
}
