package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// maxFollowedOfJob is the default of --max-log-requests for a Job. Further pods are printed as others end.
const maxFollowedOfJob = 100

// jobLogs prints the output of a Job's pods. It goes by the Job's own record, since the pods may have expired.
type jobLogs struct {
	*logsOptions
	cmd     *cobra.Command
	client  *client.Client
	history archive.Joined
	query   commands.Tries

	abort context.CancelCauseFunc
	turn  sync.Mutex
	gone  gonePods
	// started says that a pod has run, and failures counts the pods whose output could not be read.
	started  atomic.Bool
	failures atomic.Int64
}

func (o *logsOptions) printJob(cmd *cobra.Command, c *client.Client, history archive.Joined) error {
	target := o.named()[0]
	target.UID = o.uid
	state, err := c.JobState(cmd.Context(), target)
	if err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(cmd.Context())
	defer abort(nil)
	l := &jobLogs{logsOptions: o, cmd: cmd, client: c, history: history, query: o.index.narrow(cmd, state), abort: abort}
	l.gone.windows = map[int32]map[string]*corev1.Pod{}
	printAll := l.printChosen
	if o.read.Follow {
		printAll = l.follow
	}
	switch found, err := printAll(ctx); {
	case err != nil:
		abort(err)
	case !found:
		abort(noTries(l.query, state, "pod"))
	case l.failures.Load() > maxListedFailures:
		abort(fmt.Errorf("in all, the output of %d pods could not be read", l.failures.Load()))
	case l.failures.Load() > 0:
		abort(errReported)
	case !l.started.Load():
		abort(noTries(l.query, state, "started pod"))
	}
	return cmp.Or(cmd.Context().Err(), context.Cause(ctx))
}

func (l *jobLogs) printChosen(ctx context.Context) (found bool, _ error) {
	tries, err := chosenTries(ctx, l.client, l.query, true)
	if len(tries) == 1 {
		return true, l.printTry(ctx, tries[0], true)
	}
	for i := 0; i < len(tries) && ctx.Err() == nil; i++ {
		l.printAmongOthers(ctx, tries[i])
	}
	return len(tries) > 0, err
}

// follow prints every try, until the Job has finished or the one index has had its last.
func (l *jobLogs) follow(ctx context.Context) (found bool, _ error) {
	most := maxFollowedOfJob
	switch {
	case l.query.Index != nil:
		most = 1
	case l.cmd.Flags().Changed("max-log-requests"):
		most = max(1, l.maxFollowed)
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	places, begun := make(chan struct{}, most), map[string]bool{}
	for try, err := range l.client.FollowTries(client.Patiently(ctx), l.query) {
		if err != nil {
			l.abort(err)
			return found, err
		}
		isNew := !begun[try.UID] && !neverCreated(try)
		begun[try.UID] = true
		if !try.EndedAt.IsZero() {
			delete(begun, try.UID)
		}
		if isNew {
			found = true
			places <- struct{}{}
			readers.Go(func() {
				l.printAmongOthers(ctx, try)
				<-places
			})
		}
		if l.query.Index != nil && succeeded(try) {
			break
		}
	}
	return found, nil
}

func (l *jobLogs) printAmongOthers(ctx context.Context, try commands.JobTry) {
	switch err := l.printTry(ctx, try, false); {
	case isClosedPipe(err) || errors.Is(err, client.ErrNoController):
		l.abort(err)
	case err != nil && ctx.Err() == nil:
		if l.failures.Add(1) <= maxListedFailures {
			printError(l.cmd.ErrOrStderr(), fmt.Errorf("index %d: %w", try.Index, err))
		}
	}
}

// printTry passes over a pod that has not started, unless it is alone. One that is alone keeps its output byte for byte.
func (l *jobLogs) printTry(ctx context.Context, try commands.JobTry, alone bool) error {
	pod, err := l.podOf(ctx, try)
	if err != nil || pod == nil || !alone && !hasRun(pod) {
		return err
	}
	l.started.Store(true)
	names := containerNames(pod)
	if !l.allContainers {
		notes := io.Discard
		if alone {
			notes = l.cmd.ErrOrStderr()
		}
		names = []string{chooseContainer(notes, pod, l.read.Container)}
	}
	if alone && len(names) == 1 {
		return l.copy(ctx, l.client, logSource{pod, names[0]}, l.cmd.OutOrStdout(), l.cmd.ErrOrStderr())
	}
	var readers sync.WaitGroup
	errs := make([]error, len(names))
	for i, name := range names {
		readers.Go(func() {
			out := &lineWriter{turn: &l.turn, out: l.cmd.OutOrStdout()}
			errs[i] = cmp.Or(l.copy(ctx, l.client, logSource{pod, name}, out, l.cmd.ErrOrStderr()), out.finish())
		})
		if !l.read.Follow {
			readers.Wait()
		}
	}
	readers.Wait()
	return cmp.Or(errs...)
}

// hasRun reports whether any of a pod's containers has started.
func hasRun(pod *corev1.Pod) bool {
	return slices.ContainsFunc(podspec.Statuses(pod.Status), func(c corev1.ContainerStatus) bool {
		ended := c.State.Terminated
		return c.State.Running != nil || c.LastTerminationState.Terminated != nil || ended != nil && !ended.StartedAt.IsZero()
	})
}

// podOf gives nil for a pod that has not been created. To follow a pod, it waits until that has started or never will.
func (l *jobLogs) podOf(ctx context.Context, try commands.JobTry) (*corev1.Pod, error) {
	target := commands.Get{Namespace: l.query.Namespace, Name: try.Pod, UID: try.UID}
	for pause := 50 * time.Millisecond; try.EndedAt.IsZero(); pause = min(2*pause, 2*time.Second) {
		pod, err := l.client.Pod(ctx, target)
		switch absent := commands.CodeOf(err) == commands.NotFound; {
		case absent && !l.read.Follow:
			return nil, nil
		case !absent && (err != nil || !l.read.Follow):
			return pod, err
		case !absent:
			return l.onceStarted(ctx, target)
		case !backoff.Sleep(ctx, pause):
			return nil, ctx.Err()
		case pause >= time.Second: // The Job may have thought better of it.
			if try, err = l.reread(ctx, try); err != nil || neverCreated(try) {
				return nil, err
			}
		}
	}
	return l.endedPod(ctx, try, target)
}

func (l *jobLogs) onceStarted(ctx context.Context, target commands.Get) (*corev1.Pod, error) {
	for state, err := range l.client.Track(ctx, target) {
		if err != nil {
			return nil, err
		}
		if hasStarted(state) {
			break
		}
	}
	return findPod(ctx, l.client, l.history, target)
}

func (l *jobLogs) reread(ctx context.Context, try commands.JobTry) (commands.JobTry, error) {
	query := l.query
	query.Index = &try.Index
	for now, err := range l.client.Tries(ctx, query) {
		if err != nil || now.UID == try.UID {
			return now, err
		}
	}
	return try, nil
}
