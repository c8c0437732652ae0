package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

func describeDaemonSet(d *description, set *appsv1.DaemonSet) {
	d.metadata(set.ObjectMeta)
	if set.DeletionTimestamp != nil {
		d.time("Deleting Since", *set.DeletionTimestamp)
	}
	strategy := string(set.Spec.UpdateStrategy.Type)
	s := set.Status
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

// pollUntil asks until there is nothing more to wait for, and shows what there is meanwhile.
func pollUntil(ctx context.Context, cmd *cobra.Command, check func(*Progress) (waitingFor string, err error)) error {
	const every = 200 * time.Millisecond
	progress := NewProgress(cmd.ErrOrStderr())
	last := "an answer"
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
