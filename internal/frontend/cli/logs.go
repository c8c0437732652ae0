package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/system/lines"
)

// defaultContainerAnnotation is the annotation that kubectl reads.
const defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

const (
	// selectorTail and defaultMaxFollowed are the same as in kubectl.
	selectorTail       = 10
	defaultMaxFollowed = 5
)

type logsOptions struct {
	target
	read                  client.OutputOptions
	style                 lines.Style
	tail                  int64
	since                 time.Duration
	sinceTime, uid        string
	maxFollowed           int
	index                 indexFlag
	allContainers, prefix bool
}

func newLogs(globals *Globals) *cobra.Command {
	var o logsOptions
	cmd := &cobra.Command{
		Use:   "logs (POD | job/NAME [--index N] | -l SELECTOR) [-c CONTAINER] [-f]",
		Short: "Print a container's output",
		Long: `Print the output of a container's latest run. It stays readable after the pod has
finished or is deleted, for as long as output is kept.

For a Job, it prints each index's successful try, or else its last, in the order of
the indexes. With -f it prints every try, until the Job has finished.`,
		Example: `  cellactor logs hello
  cellactor logs web -c proxy -f --tail 20
  cellactor logs job/sweep --index 7
  cellactor logs web --previous --timestamps
  cellactor logs dump --stream stdout >dump.tar
  cellactor logs -l batch=7 --all-containers --prefix`,
		ValidArgsFunction: completeTarget(globals, &o.target),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.parseArgs(cmd, args); err != nil {
				return err
			}
			if err := o.settleFlags(cmd); err != nil {
				return usageError(cmd, "%v", err)
			}
			c, err := globals.connectToFollow(cmd)
			if err != nil {
				return err
			}
			history, err := globals.History(c)
			if err != nil {
				return err
			}
			if o.kind == events.KindJob {
				return o.printJob(cmd, c, history)
			}
			sources, err := o.sources(cmd, c, history)
			if err != nil {
				return err
			}
			return o.print(cmd, c, sources)
		},
	}
	addNamespaceFlag(cmd, &o.namespaceFlag)
	o.index.addFlag(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&o.selector, "selector", "l", "", "a label selector, such as app=web")
	flags.StringVarP(&o.read.Container, "container", "c", "", "the container (default the first)")
	flags.StringVar(&o.uid, "uid", "", "an earlier pod of that name; describe lists them")
	globals.AddArchivesFlag(flags)
	flags.BoolVar(&o.allContainers, "all-containers", false, "print every container's output")
	flags.BoolVarP(&o.read.Follow, "follow", "f", false, "wait for the container to start, and print until it ends")
	flags.BoolVarP(&o.read.Previous, "previous", "p", false, "print the run before the last restart")
	flags.IntVar(&o.read.Attempt, "attempt", 0, "print every run on the pod's Nth cell; describe lists the attempts")
	flags.Int64Var(&o.tail, "tail", -1, "print only this many last lines; -1 means all, and with --selector the default is 10")
	flags.StringVar((*string)(&o.read.Stream), "stream", "", "print only stdout or stderr, byte for byte")
	flags.DurationVar(&o.since, "since", 0, "print only lines newer than this, such as 5m")
	flags.StringVar(&o.sinceTime, "since-time", "", "print only lines from this RFC 3339 time on")
	flags.Int64Var(&o.style.Limit, "limit-bytes", 0, "stop after this many bytes of each container")
	flags.BoolVar(&o.style.Timestamps, "timestamps", false, "put its time before each line")
	flags.BoolVar(&o.prefix, "prefix", false, "put the pod and the container before each line")
	flags.IntVar(&o.maxFollowed, "max-log-requests", defaultMaxFollowed, "the most containers to follow at once")
	cmd.MarkFlagsMutuallyExclusive("uid", "selector")
	return cmd
}

func (o *logsOptions) parseArgs(cmd *cobra.Command, args []string) error {
	if len(args) == 2 && o.read.Container == "" {
		args, o.read.Container = args[:1], args[1]
	}
	switch {
	case len(args) == 1 && namesJob(args[0]):
		return o.parse(cmd, args)
	case cmd.Flags().Changed("index"):
		return usageError(cmd, "--index needs job/NAME")
	case len(args) == 1 && strings.Contains(args[0], "/") && kindNamed(path.Dir(args[0])).Name == events.KindCronJob:
		return usageError(cmd, "name one of the CronJob's Jobs as job/NAME; cellactor describe cronjob lists them")
	case len(args) == 0 && o.hasSelector():
	case len(args) != 1:
		return usageError(cmd, "name one pod, or pass --selector")
	case !strings.Contains(args[0], "/"):
		args = []string{"pod", args[0]}
	}
	return o.parsePods(cmd, args)
}

func (o *logsOptions) settleFlags(cmd *cobra.Command) (err error) {
	given := cmd.Flags().Changed
	switch {
	case o.allContainers && o.read.Container != "":
		return errors.New("--all-containers cannot be combined with a container's name")
	case given("attempt") && o.read.Attempt < 1:
		return errors.New("--attempt counts from 1")
	case given("attempt") && (o.read.Previous || o.read.Follow):
		return errors.New("--attempt cannot be combined with --previous or --follow")
	case o.tail < -1:
		return errors.New("--tail is a number of lines, or -1 for all")
	case o.since < 0 || o.style.Limit < 0:
		return errors.New("--since and --limit-bytes cannot be negative")
	case o.since != 0 && o.sinceTime != "":
		return errors.New("--since cannot be combined with --since-time")
	case o.since != 0:
		o.style.Since = time.Now().Add(-o.since)
	case o.sinceTime != "":
		if o.style.Since, err = time.Parse(time.RFC3339, o.sinceTime); err != nil {
			return fmt.Errorf("--since-time is a time such as 2030-01-02T15:04:05Z, not %q", o.sinceTime)
		}
	}
	if o.hasSelector() && !given("tail") {
		o.tail = selectorTail
	}
	if o.tail >= 0 {
		o.read.Tail = &o.tail
	}
	return nil
}

// A logSource is one container of one pod.
type logSource struct {
	pod       *corev1.Pod
	container string
}

func (o *logsOptions) sources(cmd *cobra.Command, c *client.Client, history archive.Joined) (sources []logSource, err error) {
	pods := make([]*corev1.Pod, 1)
	if o.hasSelector() {
		pods, err = o.podsOfBatch(cmd.Context(), c, history, cmd.ErrOrStderr())
	} else {
		name := o.named()[0]
		name.UID = o.uid
		pods[0], err = findPod(cmd.Context(), c, history, name)
	}
	if err != nil {
		return nil, err
	}
	if len(pods) == 0 {
		o.noteNothingFound(cmd.ErrOrStderr())
	}
	for _, pod := range pods {
		if client.PodStage(pod) == commands.StageDeleted {
			warn(cmd.ErrOrStderr(), "pod/%s has been deleted", pod.Name)
		}
		names := containerNames(pod)
		if !o.allContainers {
			names = []string{chooseContainer(cmd.ErrOrStderr(), pod, o.read.Container)}
		}
		for _, name := range names {
			sources = append(sources, logSource{pod, name})
		}
	}
	return sources, nil
}

// print reads the sources in turn, or follows them all at once.
func (o *logsOptions) print(cmd *cobra.Command, c *client.Client, sources []logSource) error {
	if len(sources) == 1 {
		if pod := sources[0].pod; o.read.Follow && !o.read.Previous && len(containerNames(pod)) == 1 {
			if _, err := awaitState(cmd, c, client.TargetOf(pod), hasStarted); err != nil {
				return err
			}
		}
		return o.copy(cmd.Context(), c, sources[0], cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	// The expired pods come first, and are read in turn.
	live := slices.DeleteFunc(slices.Clone(sources), func(source logSource) bool { return client.IsGone(source.pod) })
	if o.read.Follow && len(live) > o.maxFollowed {
		return fmt.Errorf("that is %d containers to follow, and --max-log-requests is %d", len(live), o.maxFollowed)
	}
	ctx, abort := context.WithCancelCause(cmd.Context())
	defer abort(nil)
	var turn sync.Mutex
	var readers sync.WaitGroup
	var failed atomic.Bool
	for _, source := range sources {
		readers.Go(func() {
			out := &lineWriter{turn: &turn, out: cmd.OutOrStdout()}
			switch err := cmp.Or(o.copy(ctx, c, source, out, cmd.ErrOrStderr()), out.finish()); {
			case isClosedPipe(err) || errors.Is(err, client.ErrNoController):
				abort(err)
			case err != nil && ctx.Err() == nil:
				failed.Store(true)
				printError(cmd.ErrOrStderr(), err)
			}
		})
		if !o.read.Follow || client.IsGone(source.pod) {
			readers.Wait()
		}
	}
	readers.Wait()
	if failed.Load() {
		abort(errReported)
	}
	return cmp.Or(cmd.Context().Err(), context.Cause(ctx))
}

func (o *logsOptions) copy(ctx context.Context, c *client.Client, source logSource, out, notes io.Writer) error {
	if _, err := containerNamed(source.pod, source.container); err != nil {
		return err
	}
	read, style := o.read, o.style
	read.Container, read.WholeLines = source.container, true
	if client.IsGone(source.pod) {
		read.Deleted = source.pod
	}
	if o.prefix {
		style.Prefix = fmt.Sprintf("[pod/%s/%s] ", source.pod.Name, source.container)
	}
	output := c.Output(ctx, client.TargetOf(source.pod), read)
	if read.Stream != client.BothStreams {
		output = lines.Whole(output)
	}
	return lines.Copy(style.Apply(output), out, out, notes)
}

// findPod also finds a deleted pod, in the history.
func findPod(ctx context.Context, c *client.Client, history archive.Joined, name commands.Get) (*corev1.Pod, error) {
	pod, notFound := c.Pod(ctx, name)
	if commands.CodeOf(notFound) != commands.NotFound {
		return pod, notFound
	}
	history.Absent = func(_ archive.Entry, err error) error {
		notFound = errors.Join(notFound, err)
		return nil
	}
	story, _, err := audit.ReadStory(ctx, history, events.PodKey(name.Namespace, name.Name), name.UID, time.Now())
	if err != nil || story == nil || story.Fold.State.Exists() {
		return nil, cmp.Or(err, notFound)
	}
	return story.Object(), nil
}
