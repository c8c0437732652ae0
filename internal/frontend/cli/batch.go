package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/kube/fieldset"
)

// A batch may outlast pods.keepFinished, and only the log knows the results of its early pods.

type expiredPod = entity.Fold[pod.State]

// batchOf gives the pods that a selector picks, and those of their batch that have expired.
func (t *target) batchOf(ctx context.Context, c *client.Client, history archive.Joined) (_ []*corev1.Pod, _ []expiredPod, err error) {
	batch := audit.Batch{Namespace: t.namespace()}
	if batch.Matches, err = t.matcher(); err != nil {
		return nil, nil, err
	}
	if batch.Listed, err = c.Pods(ctx, t.selection()); err != nil {
		return nil, nil, err
	}
	scope := commands.Scope{Namespace: t.namespace(), LabelSelector: t.selector, Since: batch.Since()}
	source, err := archive.Narrow(ctx, c, history, commands.CommitQuery{Scope: scope, Kind: string(events.KindPod)})
	if err == nil && source == nil {
		source, err = history.Since(ctx, 0, batch.Since())
	}
	if err != nil {
		return batch.Listed, nil, err
	}
	expired, err := batch.Expired(ctx, source)
	return batch.Listed, expired, err
}

// podsOfBatch is batchOf as one list, with the expired pods first. A history that cannot be read does not hide the listed pods.
func (t *target) podsOfBatch(ctx context.Context, c *client.Client, history archive.Joined, notes io.Writer) (pods []*corev1.Pod, _ error) {
	listed, expired, err := t.batchOf(ctx, c, history)
	if err != nil && len(listed) > 0 && ctx.Err() == nil {
		warn(notes, "pods that have expired are left out: %v", err)
		return listed, nil
	}
	for _, fold := range expired {
		pods = append(pods, new(pod.Object(fold)))
	}
	return append(pods, listed...), err
}

// listWithExpired is batchOf for a wait, which fails if nothing matches.
func (g *Globals) listWithExpired(cmd *cobra.Command, c *client.Client, t *target) (listed []*corev1.Pod, expired []expiredPod, err error) {
	history, err := g.History(c)
	if err != nil {
		return nil, nil, err
	}
	listed, expired, err = t.batchOf(cmd.Context(), c, history)
	switch {
	case err != nil || len(listed) > 0 || len(expired) == 0 && t.besideJobs:
	case len(expired) == 0:
		err = errors.New("no matching pods found")
	default:
		warn(cmd.ErrOrStderr(), "every matching pod has expired, the last at %s", expired[len(expired)-1].Time.Format(time.RFC3339))
	}
	return listed, expired, err
}

// hintWithin bounds the search for a hint, which a listing does not depend on.
const hintWithin = 1500 * time.Millisecond

// hintAtExpired keeps a table of pods from reading as all that a label has had.
func (t *target) hintAtExpired(ctx context.Context, c *client.Client, notes io.Writer) {
	if t.kind != events.KindPod || strings.Trim(t.selector, ", ") == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, hintWithin)
	defer cancel()
	query := commands.RunQuery{Scope: commands.Scope{Namespace: t.namespace(), LabelSelector: t.selector}, Expired: true}
	for page := range c.Runs(ctx, query) {
		if len(page.Items) > 0 {
			fmt.Fprintf(notes, "Some pods with these labels have expired; cellactor history -l %s lists them.\n", shellWord(t.selector))
			return
		}
	}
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
