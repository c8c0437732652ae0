package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// The part of wait that is for other objects than pods.

func checkCondition(cmd *cobra.Command, kind events.Kind, condition string) error {
	switch {
	case strings.HasPrefix(condition, "jsonpath="), kind == events.KindJob && (jobGoals[condition] != "" || condition == forDelete):
		return nil
	case kind == events.KindJob:
		return usageError(cmd, "for a job, --for is finished, condition=Complete, condition=Failed, jsonpath or delete")
	case condition == forComplete || condition == forFailed:
		return usageError(cmd, "only a job has the conditions Complete and Failed")
	case kind == events.KindPod, condition == forDelete, kind == events.KindNode && condition == forReady:
		return nil
	case kind == events.KindNode:
		return usageError(cmd, "for a node, --for is condition=Ready, jsonpath or delete")
	case kind == events.KindDaemonSet:
		return usageError(cmd, "for a daemonset, --for is delete or jsonpath, and cellactor rollout status waits for its pods")
	}
	return usageError(cmd, "for a %s, --for is delete or jsonpath", kind)
}

func awaitObjects(cmd *cobra.Command, c *client.Client, t *target, goal goal, condition string, timeout time.Duration) error {
	objects, err := toAwait(cmd, c, t, condition)
	if err != nil {
		return err
	}
	ctx, cancel := withTimeout(cmd.Context(), timeout)
	defer cancel()
	var failures []error
	for _, object := range objects {
		// Each object is checked once, even after another has used up the time.
		look := func(ctx context.Context) (string, error) {
			return stillAwaited(ctx, c, t.kind, object, goal, condition)
		}
		waitingFor, err := "", ctx.Err()
		if timeout == 0 || err != nil {
			waitingFor, err = look(cmd.Context())
		} else {
			err = pollUntil(ctx, cmd, func(*Progress) (string, error) { return look(ctx) })
		}
		switch {
		case cmd.Context().Err() != nil:
			return cmd.Context().Err()
		case err != nil:
			failures = append(failures, err)
		case waitingFor != "":
			failures = append(failures, errors.New("timed out waiting for "+waitingFor))
		default:
			fmt.Fprintf(cmd.OutOrStdout(), "%s/%s condition met\n", t.kind, object.GetName())
		}
	}
	return report(cmd.ErrOrStderr(), failures)
}

// stillAwaited is empty once the object meets the condition.
func stillAwaited(ctx context.Context, c *client.Client, k events.Kind, was metav1.Object, goal goal, condition string) (string, error) {
	name := fmt.Sprint(k, "/", was.GetName())
	now, err := getObject(ctx, c, k, client.TargetOf(was))
	if err != nil && commands.CodeOf(err) != commands.NotFound {
		return "", err
	}
	// A node has no UID, and its name may have been taken again.
	switch gone := err != nil || isGone(now) || !now.GetCreationTimestamp().Time.Equal(was.GetCreationTimestamp().Time); {
	case condition == forDelete && gone:
		return "", nil
	case condition == forDelete:
		return name + " to be deleted", nil
	case gone:
		return "", fmt.Errorf("%s is gone", name)
	case goal.holds != nil:
		if holds, err := goal.holds(now); holds || err != nil {
			return "", err
		}
		return name, nil
	}
	if ready := podspec.NodeCondition(now.(*corev1.Node).Status, corev1.NodeReady); ready.Status != corev1.ConditionTrue {
		return joinDetails(name+" to be Ready", ready.Reason, ready.Message), nil
	}
	return "", nil
}

// withTimeout sets no limit unless the timeout is above 0.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, timeout)
}
