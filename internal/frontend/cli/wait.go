package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

const (
	forFinished = "finished"
	forDelete   = "delete"
	forReady    = "condition=ready"

	kubectlTimeout = 30 * time.Second

	// reasonError is the reason that says no more than an exit code does.
	reasonError = "Error"
)

// A goal is a state to wait for.
type goal struct {
	// done is printed after the name of a pod that has reached it.
	done    string
	reached func(commands.PodState) bool
	// holds stands in for reached where the whole object is needed.
	holds func(metav1.Object) (bool, error)
	// quiet is set where a pod's troubles do not stand in the way.
	quiet bool
	// missed reports whether the goal can no longer be reached.
	missed func(commands.PodState) bool
}

var goals = map[string]goal{
	forFinished: {done: "succeeded", reached: func(s commands.PodState) bool { return s.Phase == corev1.PodSucceeded }, missed: hasEnded},
	forReady:    {done: "condition met", reached: func(s commands.PodState) bool { return s.Ready }, missed: hasEnded},
	forDelete:   {done: "condition met", reached: isDeleted, missed: func(commands.PodState) bool { return false }, quiet: true},
}

func parseGoal(condition string) (goal, error) {
	if expression, found := strings.CutPrefix(condition, "jsonpath="); found {
		holds, err := parsePathCondition(expression)
		return goal{done: "condition met", holds: holds, missed: isDeleted}, err
	}
	condition = strings.TrimSuffix(strings.ToLower(condition), "=true")
	if known, found := goals[condition]; found || jobGoals[condition] != "" {
		return known, nil
	}
	return goal{}, errors.New("--for is finished, delete, condition=Ready or jsonpath={PATH}[=VALUE]; " +
		"a Job has condition=Complete and Failed")
}

func (g goal) isReached(ctx context.Context, c *client.Client, state commands.PodState) (bool, error) {
	if g.holds == nil {
		return g.reached(state), nil
	}
	for {
		switch pod, err := c.Pod(ctx, podOf(state)); {
		case err == nil:
			return g.holds(pod)
		case commands.CodeOf(err) == commands.NotFound:
			return false, nil
		case !errors.Is(err, client.ErrNoController) || ctx.Err() != nil:
			return false, err
		}
	}
}

func podOf(state commands.PodState) commands.Get {
	return commands.Get{Namespace: state.Namespace, Name: state.Name, UID: state.UID}
}

func isDeleted(state commands.PodState) bool {
	return state.Stage == commands.StageDeleted || state.Expired
}
func hasEnded(state commands.PodState) bool { return podspec.IsFinal(state.Phase) || isDeleted(state) }

func newWait(globals *Globals) *cobra.Command {
	var t target
	var condition string
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait --for=finished|delete|condition=...|jsonpath=... (TYPE/NAME... | -l SELECTOR | --all)",
		Short: "Wait for pods and Jobs to finish, or for pods and nodes to be ready or gone",
		Long: `Wait for the objects that exist now. Those that fail or time out are listed on
standard error, and the exit code is 1 if there is any. A node can be waited for
with condition=Ready, a Job with finished, condition=Complete or condition=Failed,
and every type with delete or jsonpath.

Without a type, a selector or --all with finished or delete picks pods and Jobs. A Job
whose pods match is waited for in their place, since it may make more of them.

With finished or jsonpath, a selector also counts the matching pods that have expired,
if they were still listed when the oldest remaining match was created.`,
		Example: `  cellactor wait --for=finished -l batch=7
  cellactor wait --for=finished job/sweep
  cellactor wait --for=condition=Ready pod/web --timeout 2m
  cellactor wait --for=condition=Ready node/gpu-box
  cellactor wait --for=jsonpath='{.status.phase}'=Running pod/web`,
		ValidArgsFunction: completeTarget(globals, &t, "pods", "jobs", "nodes", "daemonsets"),
		RunE: func(cmd *cobra.Command, args []string) error {
			goal, err := parseGoal(condition)
			if err != nil {
				return usageError(cmd, "%v", err)
			}
			condition = strings.TrimSuffix(strings.ToLower(condition), "=true")
			targets, err := t.parseAwaited(cmd, args, condition)
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("timeout") {
				timeout = kubectlTimeout
				if condition == forFinished {
					timeout = -1
				}
			}
			c, err := globals.connectToFollow(cmd)
			if err != nil {
				return err
			}
			if len(args)+len(t.paths) == 0 && t.fieldSelector == "" && (condition == forFinished || condition == forDelete) {
				if targets, err = targets[0].withJobs(cmd.Context(), c); err != nil {
					return err
				}
			}
			var steps []func() error
			began := time.Now()
			for i, one := range targets {
				steps = append(steps, func() error {
					left := timeout
					if i > 0 && timeout > 0 {
						left = max(0, timeout-time.Since(began))
					}
					return globals.await(cmd, c, &one, goal, condition, left)
				})
			}
			return inTurn(steps...)
		},
	}
	t.addFlags(cmd)
	cmd.Flags().BoolVar(&t.all, "all", false, "wait for every object of the type in the namespace")
	cmd.Flags().StringVar(&condition, "for", "", "finished, delete, condition=Ready|Complete|Failed or jsonpath={PATH}[=VALUE]")
	cmd.Flags().DurationVar(&timeout, "timeout", 0,
		"how long to wait; 0 looks once, negative has no limit (default 30s, and no limit for finished)")
	return cmd
}

// parseAwaited gives one target, or for manifests their pods and their Jobs, as far as the condition suits them.
func (t target) parseAwaited(cmd *cobra.Command, args []string, condition string) (targets []target, err error) {
	if len(args)+len(t.paths) == 0 {
		args = []string{"pods"}
		if condition == forComplete || condition == forFailed {
			args = []string{"jobs"}
		}
	}
	if len(t.paths) == 0 {
		err = t.parse(cmd, args)
		targets = []target{t}
	} else {
		targets, err = t.parseFiles(cmd, args)
	}
	if err != nil {
		return nil, err
	}
	suited := slices.DeleteFunc(slices.Clone(targets), func(one target) bool {
		return one.kind != events.KindPod && one.kind != events.KindJob || checkCondition(cmd, one.kind, condition) != nil
	})
	if len(suited) == 0 {
		suited = targets[:1]
	}
	return suited, cmp.Or(checkCondition(cmd, suited[0].kind, condition), suited[0].requireChoice(cmd))
}

func (g *Globals) await(cmd *cobra.Command, c *client.Client, t *target, goal goal, condition string, timeout time.Duration) error {
	if t.kind == events.KindJob && jobGoals[condition] != "" {
		return awaitJobs(cmd, c, t, condition, timeout)
	}
	if t.kind != events.KindPod {
		return awaitObjects(cmd, c, t, goal, condition, timeout)
	}
	pods, expired, err := g.podsToAwait(cmd, c, t, condition)
	if err != nil {
		return err
	}
	ctx, cancel := withTimeout(cmd.Context(), timeout)
	defer cancel()
	return waiter{goal: goal, announce: true, once: timeout == 0, expired: expired}.await(ctx, cmd, c, pods)
}

func toAwait(cmd *cobra.Command, c *client.Client, t *target, condition string) ([]metav1.Object, error) {
	found, missing, err := fetch(cmd.Context(), c, t)
	switch {
	case err != nil:
		return nil, err
	case condition == forDelete:
	case len(missing) > 0:
		return nil, report(cmd.ErrOrStderr(), missing)
	case len(found) == 0:
		return nil, fmt.Errorf("no matching %ss found", t.kind)
	}
	return found, nil
}

func (g *Globals) podsToAwait(
	cmd *cobra.Command, c *client.Client, t *target, condition string,
) (pods []commands.Get, expired []expiredPod, err error) {
	var found []*corev1.Pod
	// Whether a pod is ready or gone is about the present, and the other conditions are about its result.
	if len(t.named()) > 0 || condition == forReady || condition == forDelete {
		var objects []metav1.Object
		objects, err = toAwait(cmd, c, t, condition)
		for _, object := range objects {
			found = append(found, object.(*corev1.Pod))
		}
	} else {
		found, expired, err = g.listWithExpired(cmd, c, t)
	}
	if err != nil {
		return nil, nil, err
	}
	pods = make([]commands.Get, len(found))
	for i, pod := range found {
		pods[i] = client.TargetOf(pod)
		if condition == forFinished {
			warnIfEndless(cmd.ErrOrStderr(), pod)
		}
	}
	return pods, expired, nil
}

type waiter struct {
	goal goal
	// announce prints each pod as it reaches the goal.
	announce bool
	// once stops after the first state of each pod.
	once bool
	// expired are counted together with the pods that are followed.
	expired []expiredPod
}

func (w waiter) await(ctx context.Context, cmd *cobra.Command, c *client.Client, pods []commands.Get) error {
	progress := NewProgress(cmd.ErrOrStderr())
	defer progress.Clear()
	states := map[commands.Get]commands.PodState{}
	// settled says, of each pod that is no longer waited for, whether it reached the goal.
	settled := map[commands.Get]bool{}
	troubles := newTroubles(cmd.ErrOrStderr(), progress)
	followed := pods
	for _, fold := range w.expired {
		state := pod.StateMessage(fold)
		reached, err := w.goal.wasReached(fold)
		if err != nil {
			return err
		}
		pods = append(pods, podOf(state))
		states[podOf(state)], settled[podOf(state)] = state, reached
		if reached {
			w.announceReached(cmd, progress, state)
		}
	}
	for state, err := range c.Track(ctx, followed...) {
		pod := podOf(state)
		if _, done := settled[pod]; done {
			continue
		}
		var reached bool
		if err == nil {
			reached, err = w.goal.isReached(ctx, c, state)
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) && err != nil {
			break
		}
		if err != nil {
			return err
		}
		states[pod] = state
		if reached || w.goal.missed(state) {
			settled[pod] = reached
		} else if !w.goal.quiet && !w.once {
			troubles.note(state)
		}
		if reached {
			w.announceReached(cmd, progress, state)
		}
		if len(settled) == len(pods) || w.once && len(states) == len(pods) {
			break
		}
		progress.Set("%d of %d done; pod/%s %s", len(settled), len(pods), pod.Name, stageOf(state))
	}
	progress.Clear()

	var failures []error
	for _, pod := range pods {
		reached, done := settled[pod]
		switch state := states[pod]; {
		case !done:
			failures = append(failures, errors.New(joinDetails("timed out waiting for pod/"+pod.Name, stageOf(state))))
		case !reached:
			failures = append(failures, fmt.Errorf("pod/%s %s", pod.Name, failureOf(state)))
		}
	}
	if len(failures) > 0 && len(pods) > 1 {
		failures = append(failures, fmt.Errorf("%d of %d pods failed or timed out", len(failures), len(pods)))
	}
	return report(cmd.ErrOrStderr(), failures)
}

func (w waiter) announceReached(cmd *cobra.Command, progress *Progress, state commands.PodState) {
	if w.announce {
		progress.Clear()
		fmt.Fprintf(cmd.OutOrStdout(), "pod/%s %s\n", state.Name, w.goal.done)
	}
}

func stageOf(state commands.PodState) string {
	return joinDetails(string(state.Stage), state.Reason, state.Message)
}

// failureOf says how a pod that has ended did so.
func failureOf(state commands.PodState) string {
	switch {
	case !podspec.IsFinal(state.Phase):
		return "was deleted"
	case state.Phase == corev1.PodSucceeded:
		return "has finished"
	}
	var exits []string
	for _, container := range slices.Sorted(maps.Keys(state.ExitCodes)) {
		code, reason := state.ExitCodes[container], state.ExitReasons[container]
		if reason == state.Reason && state.Message == "" {
			state.Reason = "" // The pod's reason only repeats the container's.
		}
		exit := fmt.Sprintf("container %s exited with code %d", container, code)
		if reason != "" && reason != reasonError {
			exit += " (" + reason + ")"
		}
		if code != 0 {
			exits = append(exits, exit)
		}
	}
	return joinDetails("failed", state.Reason, state.Message, strings.Join(exits, ", "))
}
