package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/kube/fieldset"
)

// A batch may outlast pods.keepFinished, and only the log knows the results of its early pods.

type expiredPod = entity.Fold[pod.State]

// listWithExpired gives the pods that a selector picks, and those of their batch that have expired.
func (g *Globals) listWithExpired(cmd *cobra.Command, c *client.Client, t *target) (listed []*corev1.Pod, expired []expiredPod, err error) {
	ctx := cmd.Context()
	batch := audit.Batch{Namespace: t.namespace()}
	if batch.Matches, err = t.matcher(); err != nil {
		return nil, nil, err
	}
	if batch.Listed, err = c.Pods(ctx, t.selection()); err != nil {
		return nil, nil, err
	}
	history, err := g.History(c)
	if err != nil {
		return nil, nil, err
	}
	source, err := history.Since(ctx, 0, batch.Since())
	if err != nil {
		return nil, nil, err
	}
	expired, err = batch.Expired(ctx, source)
	switch {
	case err != nil || len(batch.Listed) > 0 || len(expired) == 0 && t.besideJobs:
	case len(expired) == 0:
		err = errors.New("no matching pods found")
	default:
		warn(cmd.ErrOrStderr(), "every matching pod has expired, the last at %s", expired[len(expired)-1].Time.Format(time.RFC3339))
	}
	return batch.Listed, expired, err
}

func (t *target) matcher() (func(expiredPod) bool, error) {
	byLabels, labelsErr := labels.Parse(t.selector)
	byFields, fieldsErr := fieldset.Parse(t.fieldSelector, &corev1.Pod{})
	return func(fold expiredPod) bool {
		return byLabels.Matches(labels.Set(fold.State.Pod.Labels)) && byFields.Matches(fieldset.Of(new(pod.Object(fold))))
	}, errors.Join(labelsErr, fieldsErr)
}

// wasReached is isReached for a pod that will not change again.
func (g goal) wasReached(fold expiredPod) (bool, error) {
	if g.holds == nil {
		return g.reached(pod.StateMessage(fold)), nil
	}
	return g.holds(new(pod.Object(fold)))
}
