package cli

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
)

// An applyWait is apply's --wait, and what it waits for.
type applyWait struct {
	wanted  bool
	timeout time.Duration
	// finishing has the pods that end, and serving those with restartPolicy Always.
	jobs, finishing, serving []commands.Get
}

func (w *applyWait) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&w.wanted, "wait", false, "wait until the Jobs and pods have succeeded; a pod that always restarts need only be ready")
	cmd.Flags().DurationVar(&w.timeout, "timeout", 0, "how long --wait waits; 0 means without limit")
}

func (w *applyWait) note(in input, reply commands.Reply) {
	switch object := in.object.(type) {
	case *batchv1.Job:
		w.jobs = append(w.jobs, repliedTo(reply))
	case *corev1.Pod:
		if cmp.Or(object.Spec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways {
			w.serving = append(w.serving, repliedTo(reply))
		} else {
			w.finishing = append(w.finishing, repliedTo(reply))
		}
	}
}

func (w *applyWait) await(cmd *cobra.Command, c *client.Client) error {
	if len(w.jobs)+len(w.finishing)+len(w.serving) == 0 {
		warn(cmd.ErrOrStderr(), "--wait is for Jobs and pods, and the manifests have none")
	}
	ctx, cancel := withTimeout(cmd.Context(), w.timeout)
	defer cancel()
	awaitPods := func(condition string, pods []commands.Get) error {
		if ctx.Err() != nil { // They get one look, though others have used up the time.
			return waiter{goal: goals[condition], announce: true, once: true}.await(cmd.Context(), cmd, c, pods)
		}
		return waiter{goal: goals[condition], announce: true}.await(ctx, cmd, c, pods)
	}
	return inTurn(
		func() error { return awaitPods(forReady, w.serving) },
		func() error { return awaitPods(forFinished, w.finishing) },
		func() error { return jobWaiter{cmd: cmd, client: c, condition: forFinished}.awaitAll(ctx, w.jobs) },
	)
}

// inTurn goes on after a step that has reported its own failures.
func inTurn(steps ...func() error) (failed error) {
	for _, step := range steps {
		if err := step(); errors.Is(err, errReported) {
			failed = err
		} else if err != nil {
			return err
		}
	}
	return failed
}
