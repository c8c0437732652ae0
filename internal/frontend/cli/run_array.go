package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/manifest"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

const (
	// defaultParallel keeps a large array from buying a cell for each index at once.
	defaultParallel = 10
	// Above manyIndexes, Kubernetes' rules ask for a limit on the failed indexes, and allow at most mostFailedIndexes.
	manyIndexes, mostFailedIndexes = 100_000, 10_000
)

// arrayOptions are the flags with which run makes a Job.
type arrayOptions struct {
	size, parallel, retries int32
	after                   []string
	// wanted says that one of the flags is given.
	wanted bool
}

func (a *arrayOptions) addFlags(flags *pflag.FlagSet) {
	flags.Int32Var(&a.size, "array", 0, "make a Job of `N` pods, each with its index from 0 in $"+podspec.IndexVariable)
	flags.Int32Var(&a.parallel, "parallel", defaultParallel, "how many pods of the array run at once")
	flags.Int32Var(&a.retries, "retries", 0, "how often each index of the Job is tried again after a failure")
	flags.StringSliceVar(&a.after, "after", nil, "start the Job once `job/NAME` is Complete; may be repeated")
}

// settleArray takes --after or --retries alone for an array of one.
func (o *runOptions) settleArray(given func(flag string) bool) error {
	a := &o.array
	a.wanted = given("array") || given("retries") || given("after")
	switch {
	case given("parallel") && !given("array"):
		return errors.New("--parallel needs --array")
	case !a.wanted:
		return nil
	case given("array") && a.size < 1:
		return errors.New("--array is at least 1")
	case a.parallel < 1 || a.parallel > manifest.MaxParallelism:
		return fmt.Errorf("--parallel is from 1 to %d", manifest.MaxParallelism)
	case a.retries < 0:
		return errors.New("--retries cannot be negative")
	case given("after") && len(a.after) == 0:
		return errors.New("--after takes job/NAME")
	case o.stdin || o.tty:
		return errors.New("-i and -t join one container, so they cannot be combined with --array, --retries or --after")
	case o.restart != "" && o.restart != string(corev1.RestartPolicyNever):
		return errors.New("--restart is Never in a Job of run; --retries tries an index again")
	case o.remove && o.keep > 0:
		return errors.New("--rm would end the cells that --keep-on-failure keeps for a Job")
	}
	a.size, o.restart = max(a.size, 1), string(corev1.RestartPolicyNever)
	for _, wanted := range o.files.downloads {
		if err := checkWritable(wanted.local, true); err != nil {
			return fmt.Errorf("--download puts each index's files in a directory below LOCAL: %w", err)
		}
	}
	return nil
}

// job makes the Job of a pod. It shares the pod's volumes, so that it too gets the names of the uploads.
func (a arrayOptions) job(pod *corev1.Pod) *batchv1.Job {
	job := &batchv1.Job{
		TypeMeta:   metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace, Labels: maps.Clone(pod.Labels)},
		Spec: batchv1.JobSpec{
			CompletionMode: new(batchv1.IndexedCompletion), Completions: &a.size, Parallelism: new(min(a.parallel, a.size)),
			BackoffLimitPerIndex: &a.retries,
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec,
			},
		},
	}
	if a.size > manyIndexes {
		job.Spec.MaxFailedIndexes = new(int32(mostFailedIndexes))
	}
	after := slices.Clone(a.after)
	for i, name := range after {
		if !strings.Contains(name, "/") {
			after[i] = podspec.JobPrefix + name
		}
	}
	if len(after) > 0 {
		metav1.SetMetaDataAnnotation(&job.ObjectMeta, podspec.AfterAnnotation, strings.Join(after, " "))
	}
	return job
}

func (o *runOptions) runArray(cmd *cobra.Command, globals *Globals, pod *corev1.Pod) error {
	job := o.array.job(pod)
	warnings, err := manifest.Sites{}.AdmitJob(job.DeepCopy(), manifest.AnyHost)
	if err := cmp.Or(err, o.checkImage()); err != nil {
		return err
	}
	if o.dry == dryRunClient {
		return announceCreated(cmd, events.KindJob, job, commands.Reply{Warnings: warnings}, o.dry, o.format)
	}
	c, err := globals.connectToFollow(cmd)
	if err != nil {
		return err
	}
	if err := checkNamed(cmd.Context(), c, pod, o.files.named); err != nil {
		return err
	}
	if o.dry == dryRunNone && len(o.files.uploads) > 0 {
		// The controller may refuse the Job, and should do so before a long upload.
		if _, err := createJob(cmd.Context(), c, job, true); err != nil {
			return err
		}
		if err := o.files.upload(cmd, c, pod, o.notes(cmd)); err != nil {
			return err
		}
	}
	ctx := cmd.Context()
	if o.remove { // Only the reply says which Job to delete.
		ctx = context.WithoutCancel(ctx)
	}
	reply, err := createJob(ctx, c, job, o.dry == dryRunServer)
	if err != nil {
		return err
	}
	reply.Warnings = append(reply.Warnings, absentJobs(cmd.Context(), c, reply.Namespace, job)...)
	announced := announceCreated(cmd, events.KindJob, job, reply, o.dry, o.format)
	if o.dry != dryRunNone {
		return announced
	}
	defer o.watchUnreadInput(cmd)()
	if !o.wait {
		return announced
	}
	return o.seeArrayThrough(cmd, c, repliedTo(reply))
}

// absentJobs gives a warning for each Job that another waits for, and that does not exist, since its name may be mistyped.
func absentJobs(ctx context.Context, c *client.Client, namespace string, job *batchv1.Job) (warnings []string) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(needsOf(job)))) {
		if _, err := c.JobState(ctx, commands.Get{Namespace: namespace, Name: name}); commands.CodeOf(err) == commands.NotFound {
			warnings = append(warnings, fmt.Sprintf("it waits for job/%s, which does not exist yet", name))
		}
	}
	return warnings
}

// seeArrayThrough waits for the Job, fetches its downloads, and then removes it or says what becomes of it.
func (o *runOptions) seeArrayThrough(cmd *cobra.Command, c *client.Client, job commands.Get) error {
	cmd.SetContext(client.Patiently(cmd.Context()))
	waiter := jobWaiter{cmd: cmd, client: c, condition: forFinished, owns: true, removes: o.remove}
	state, err := waiter.follow(cmd.Context(), job)
	if err == nil {
		err = o.concludeArray(waiter, state)
	}
	switch {
	case o.remove || errors.Is(err, errNoImage):
		removeErr := removeJob(cmd, c, job, state.Finished && cmd.Context().Err() == nil)
		if removeErr != nil && err != nil {
			warn(cmd.ErrOrStderr(), "job/%s could not be deleted: %v", job.Name, removeErr)
		} else if errors.Is(err, errNoImage) {
			err = fmt.Errorf("%w\njob/%s is deleted", err, job.Name)
		}
		return cmp.Or(err, removeErr)
	case !state.Finished && !state.Deleting:
		warn(cmd.ErrOrStderr(), "job/%s goes on; stop it with cellactor delete job %[1]s%s", job.Name, namespaceWords(job.Namespace))
	}
	return err
}

// concludeArray gives the code 1 for a Job that has failed, which sets that apart from a failure of cellactor's own.
func (o *runOptions) concludeArray(w jobWaiter, state commands.JobState) error {
	var filesErr error
	if state.Finished {
		filesErr = o.downloadArray(w.cmd, w.client, state)
	}
	outcome := w.conclude(state)
	if outcome != nil && filesErr != nil && !errors.Is(filesErr, errReported) && w.cmd.Context().Err() == nil {
		printError(w.cmd.ErrOrStderr(), filesErr)
	}
	if errors.Is(outcome, errReported) && state.Finished {
		return exitError(1)
	}
	return cmp.Or(outcome, filesErr)
}

func (o *runOptions) downloadArray(cmd *cobra.Command, c *client.Client, state commands.JobState) error {
	if len(o.files.downloads) == 0 {
		return nil
	}
	tries, err := chosenTries(cmd.Context(), c, triesOf(state), false)
	if err != nil {
		return err
	}
	paths := map[string][]string{}
	for _, wanted := range o.files.downloads {
		local := filepath.Clean(wanted.local)
		paths[local] = append(paths[local], wanted.path)
	}
	var failures []error
	for _, local := range slices.Sorted(maps.Keys(paths)) {
		fetch := indexFetch{cmd: cmd, client: c, dir: local, part: func(saved events.ArtifactSaved) (client.DownloadOptions, bool) {
			options := client.DownloadOptions{Namespace: state.Namespace, Path: baseOf(saved.Path), Rename: true}
			return options, slices.Contains(paths[local], saved.Path)
		}}
		fetched, failed := fetch.all(tries)
		o.note(cmd, "downloaded the files of %s to %s", countIndexes(fetched), local)
		failures = append(failures, failed...)
	}
	if cmd.Context().Err() != nil {
		return cmd.Context().Err()
	}
	if len(failures) > 0 && o.remove {
		o.remove = false
		warn(cmd.ErrOrStderr(), "job/%s is not deleted, so that cellactor artifacts get can fetch the rest", state.Name)
	}
	return report(cmd.ErrOrStderr(), failures)
}

func removeJob(cmd *cobra.Command, c *client.Client, job commands.Get, wait bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cmd.Context()), commandTimeout)
	defer cancel()
	_, err := c.DeleteJob(ctx, commands.Delete{Namespace: job.Namespace, Name: job.Name, UID: job.UID})
	if code := commands.CodeOf(err); code == commands.NotFound || code == commands.Conflict {
		return nil
	}
	if err != nil || !wait {
		return err
	}
	return awaitGone(cmd.Context(), cmd, objectsOf(c, events.KindJob), []commands.Get{job})
}
