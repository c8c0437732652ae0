package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

const (
	forComplete = "condition=complete"
	forFailed   = "condition=failed"
)

// jobGoals has the verdict that each value of --for waits for.
var jobGoals = map[string]batchv1.JobConditionType{
	forFinished: batchv1.JobComplete, forComplete: batchv1.JobComplete, forFailed: batchv1.JobFailed,
}

// A jobWaiter follows Jobs to their ends, and tells how they went.
type jobWaiter struct {
	cmd       *cobra.Command
	client    *client.Client
	condition string
	// once stops at a Job's first state.
	once bool
	// owns says that the Job is this command's own, so that an image which cannot be had ends the wait.
	owns bool
	// removes says that the Job is going to be deleted, so that it cannot be retried.
	removes bool
}

func awaitJobs(cmd *cobra.Command, c *client.Client, t *target, condition string, timeout time.Duration) error {
	found, err := toAwait(cmd, c, t, condition)
	if err != nil {
		return err
	}
	var jobs []commands.Get
	for _, object := range found {
		jobs = append(jobs, client.TargetOf(object))
	}
	ctx, cancel := withTimeout(cmd.Context(), timeout)
	defer cancel()
	return jobWaiter{cmd: cmd, client: c, condition: condition, once: timeout == 0}.awaitAll(ctx, jobs)
}

// withJobs splits a selection of pods into the Jobs that it matches or whose pods it matches, and the other pods.
func (t target) withJobs(ctx context.Context, c *client.Client) ([]target, error) {
	selector, err := labels.Parse(t.selector)
	if err != nil {
		return nil, err
	}
	all, err := c.Jobs(ctx, client.Selection{Namespace: t.namespace()})
	if err != nil {
		return nil, err
	}
	jobs := target{kind: events.KindJob}
	var uids []string
	for _, one := range all {
		if selector.Matches(labels.Set(one.Labels)) || selector.Matches(labels.Set(one.Spec.Template.Labels)) {
			jobs.filed = append(jobs.filed, client.TargetOf(one))
			uids = append(uids, string(one.UID))
		}
	}
	if len(jobs.filed) == 0 {
		return []target{t}, nil
	}
	others := fmt.Sprintf("%s,%s notin (%s)", selector, batchv1.ControllerUidLabel, strings.Join(uids, ","))
	t.selector, t.besideJobs = strings.TrimPrefix(others, ","), true
	return []target{jobs, t}, nil
}

// awaitAll looks at each Job, even after another has used up the time.
func (w jobWaiter) awaitAll(ctx context.Context, jobs []commands.Get) error {
	var failed error
	for _, target := range jobs {
		state, err := w.follow(ctx, target)
		if err != nil {
			return err
		}
		if err := w.conclude(state); errors.Is(err, errReported) {
			failed = err
		} else if err != nil {
			return err
		}
	}
	return failed
}

// follow gives the Job's state once it has finished or is being deleted, or the time is up.
func (w jobWaiter) follow(limited context.Context, target commands.Get) (commands.JobState, error) {
	stderr := w.cmd.ErrOrStderr()
	progress := NewProgress(stderr)
	defer progress.Clear()
	ctx, stop := context.WithCancelCause(client.Patiently(limited))
	defer stop(nil)
	var pace pace
	var told string
	for state, err := range w.client.TrackJob(ctx, target) {
		switch cause := context.Cause(ctx); {
		case err != nil && errors.Is(cause, errNoImage):
			return state, cause
		case err != nil && errors.Is(cause, context.DeadlineExceeded):
			return w.client.JobState(w.cmd.Context(), target)
		case err != nil || w.once || state.Finished || state.Deleting:
			return state, err
		}
		if pace.began.IsZero() {
			go w.watchPods(ctx, state, newTroubles(stderr, progress), stop)
		}
		if why := holdUp(state); why != told && why != "" && !isTerminal(stderr) {
			told = why
			fmt.Fprintf(stderr, "job/%s %s\n", state.Name, printable(why))
		}
		progress.Set("%s", jobProgress(state, pace.timeLeft(state, time.Now())))
	}
	return commands.JobState{}, errors.New("the Job's states ended before it did")
}

// watchPods warns of what keeps a Job's pods from starting. It looks ever less often, since a Job may have many.
func (w jobWaiter) watchPods(ctx context.Context, of commands.JobState, troubles troubles, giveUp context.CancelCauseFunc) {
	for pause := time.Second; backoff.Sleep(ctx, pause); pause = min(2*pause, time.Minute) {
		pods, _ := w.client.Pods(ctx, pendingPodsOf(of)) // The next look may get through.
		for _, pod := range pods {
			reason, message := whyPending(pod)
			if w.owns && lacksImage(reason, message) && w.hasNeverRun(ctx, of) {
				giveUp(fmt.Errorf("%w: %s", errNoImage, joinDetails(reason, message)))
				return
			}
			// Without a UID, each cause is told once for all pods.
			troubles.note(commands.PodState{Name: pod.Name, Reason: reason, Message: message})
		}
	}
}

// hasNeverRun reports whether giving a Job up would lose no work.
func (w jobWaiter) hasNeverRun(ctx context.Context, of commands.JobState) bool {
	pods, err := w.client.Pods(ctx, podsOfJob(of))
	return err == nil && !slices.ContainsFunc(pods, hasRun)
}

func podsOfJob(state commands.JobState) client.Selection {
	return client.Selection{Namespace: state.Namespace, LabelSelector: protocol.PodsOfJob(state.Namespace, state.UID).LabelSelector}
}

func pendingPodsOf(state commands.JobState) client.Selection {
	selection := podsOfJob(state)
	selection.FieldSelector = "status.phase=Pending"
	return selection
}

func whyPending(pod *corev1.Pod) (reason, message string) {
	for _, container := range podspec.Statuses(pod.Status) {
		if waiting := container.State.Waiting; waiting != nil && pod.Status.Reason == "" {
			return waiting.Reason, waiting.Message
		}
	}
	return pod.Status.Reason, pod.Status.Message
}

func holdUp(state commands.JobState) string {
	switch {
	case state.Suspended:
		return "is suspended"
	case state.Waiting != "":
		return "waits: " + state.Waiting
	}
	return ""
}

// conclude says how a wait has ended, and gives errReported unless the condition is met.
func (w jobWaiter) conclude(state commands.JobState) error {
	stderr, name := w.cmd.ErrOrStderr(), "job/"+state.Name
	met := state.Finished && state.Verdict == jobGoals[w.condition]
	switch {
	case met && w.condition == forFinished:
		fmt.Fprintln(w.cmd.OutOrStdout(), name, "succeeded")
	case met:
		fmt.Fprintln(w.cmd.OutOrStdout(), name, "condition met")
	case state.Finished && state.Verdict == batchv1.JobComplete:
		printError(stderr, fmt.Errorf("%s is Complete, so it will not fail", name))
	case state.Finished:
		printError(stderr, oneLine{errors.New(joinDetails(name+" failed", state.Reason, state.Message))})
		if err := w.tellFailures(state); err != nil {
			return err
		}
	case state.Deleting:
		printError(stderr, fmt.Errorf("%s was deleted before it had finished", name))
	default:
		printError(stderr, oneLine{errors.New(joinDetails("timed out waiting for "+name, cmp.Or(holdUp(state), jobCounts(state))))})
	}
	if state.Dollars > 0 {
		fmt.Fprintf(stderr, "%s has cost %s\n", name, dollarText(state.Dollars))
	}
	if met {
		return nil
	}
	if state.Finished && state.Verdict == batchv1.JobFailed && !state.Deleting && !w.removes {
		lead := "To run what has not succeeded again"
		if state.Reason == job.ReasonEarlierJobFailed {
			lead = "Once that Job has been retried"
		}
		fmt.Fprintf(stderr, "%s: cellactor retry %s%s\n", lead, name, namespaceWords(state.Namespace))
	}
	return errReported
}

func (w jobWaiter) tellFailures(state commands.JobState) error {
	stderr := w.cmd.ErrOrStderr()
	failures, more, err := failedIndexes(w.cmd.Context(), w.client, state)
	if err != nil && w.cmd.Context().Err() == nil {
		warn(stderr, "its failures cannot be listed: %v", err)
	}
	if len(failures) == 0 {
		return w.cmd.Context().Err()
	}
	fmt.Fprintln(stderr, jobCounts(state))
	if err := (&table{out: stderr, indent: "  "}).print(append([][]string{failureHeader()}, failureRows(failures, more)...)...); err != nil {
		return err
	}
	logs := fmt.Sprintf("job/%s --index %d", state.Name, failures[0].Index)
	if state.Deleting || w.removes {
		logs = failures[0].Pod
	}
	_, err = fmt.Fprintf(stderr, "To read the output of one: cellactor logs %s%s\n", logs, namespaceWords(state.Namespace))
	return err
}

func jobCounts(state commands.JobState) string {
	parts := []string{fmt.Sprint(state.Succeeded, " succeeded")}
	if state.Completions != nil {
		parts[0] = fmt.Sprintf("%d of %d succeeded", state.Succeeded, *state.Completions)
	}
	if state.FailedIndexes > 0 {
		parts = append(parts, fmt.Sprint(state.FailedIndexes, " failed"))
	} else if state.Failed > 0 {
		parts = append(parts, Count(int(state.Failed), "pod")+" failed")
	}
	if state.Active > 0 {
		parts = append(parts, fmt.Sprint(state.Active, " active"))
	}
	return strings.Join(parts, ", ")
}

// jobProgress has a short bar, and the name last, so that the figures fit in 80 columns.
func jobProgress(state commands.JobState, left time.Duration) string {
	const width = 10
	if why := holdUp(state); why != "" {
		return "job/" + state.Name + " " + why
	}
	line := jobCounts(state)
	if state.Completions != nil && *state.Completions > 0 {
		filled := min(width, int64(settledOf(state))*width/int64(*state.Completions))
		line = fmt.Sprintf("[%-*s] %s", width, strings.Repeat("#", int(filled)), line)
	}
	if left > 0 {
		line += ", " + duration.HumanDuration(max(left, time.Second)) + " left"
	}
	return line + ": job/" + state.Name
}

func settledOf(state commands.JobState) int32 { return state.Succeeded + state.FailedIndexes }

// A pace measures how fast a Job's indexes have ended while it was watched, and could run.
type pace struct {
	began time.Time
	from  int32
	held  bool
}

// timeLeft is 0 until there is something to go by.
func (p *pace) timeLeft(state commands.JobState, now time.Time) time.Duration {
	settled, held := settledOf(state), holdUp(state) != ""
	if p.began.IsZero() || p.held || held || settled < p.from {
		*p = pace{began: now, from: settled, held: held}
	}
	if state.Completions == nil || settled == p.from || state.Verdict != "" {
		return 0
	}
	const longest = 100 * 365 * 24 * time.Hour
	each := float64(now.Sub(p.began)) / float64(settled-p.from)
	return time.Duration(min(each*float64(*state.Completions-settled), float64(longest)))
}
