package client

import (
	"context"
	"encoding/json"
	"iter"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// ApplyJob creates or changes a Job. If one of that name is terminating, it waits for the name.
func (c *Client) ApplyJob(ctx context.Context, job *batchv1.Job, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.ApplyJob, jobManifest(job), options)
}

// CreateJob is ApplyJob, but refuses a name that is taken. The reply has the name that a generateName has led to.
func (c *Client) CreateJob(ctx context.Context, job *batchv1.Job, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.CreateJob, jobManifest(job), options)
}

func jobManifest(job *batchv1.Job) batchv1.Job {
	return batchv1.Job{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: job.ObjectMeta, Spec: job.Spec}
}

// RetryJob opens a failed Job again, for the indexes that have not succeeded.
func (c *Client) RetryJob(ctx context.Context, target commands.Get) (commands.Reply, error) {
	return command(ctx, c, commands.RetryJob, target, WriteOptions{})
}

// DeleteJob returns once the deletion is in the log. The Job can be found until its pods have ended.
func (c *Client) DeleteJob(ctx context.Context, target commands.Delete) (commands.Reply, error) {
	return command(ctx, c, commands.DeleteJob, target, WriteOptions{})
}

// Job gets one Job.
func (c *Client) Job(ctx context.Context, target commands.Get) (*batchv1.Job, error) {
	return request[batchv1.Job](ctx, c, commands.GetJob, nil, target)
}

// Jobs lists Jobs in order of namespace and name.
func (c *Client) Jobs(ctx context.Context, selection Selection) ([]*batchv1.Job, error) {
	return list[batchv1.Job](ctx, c, commands.ListJobs, selection)
}

// JobState gets a Job's counts, verdict and cost. With a UID, it also finds a deleted Job until that is archived.
func (c *Client) JobState(ctx context.Context, target commands.Get) (commands.JobState, error) {
	return valueOf(request[commands.JobState](ctx, c, commands.GetJobState, nil, target))
}

// Tries yields a Job's pods that have ended, in the order of their ends, and then those under way. It holds one page at a time.
func (c *Client) Tries(ctx context.Context, query commands.Tries) iter.Seq2[commands.JobTry, error] {
	return iterate(func(emit func(commands.JobTry) error) error {
		_, err := c.readTries(ctx, query, emit)
		return err
	})
}

// FollowTries is Tries, and then yields each try as it begins and as it ends, until the Job has finished or is deleted.
// A short try may come only as it ends.
func (c *Client) FollowTries(ctx context.Context, query commands.Tries) iter.Seq2[commands.JobTry, error] {
	return iterate(func(emit func(commands.JobTry) error) error {
		query := query
		for state, err := range c.TrackJob(ctx, commands.Get{Namespace: query.Namespace, Name: query.Name, UID: query.UID}) {
			if err != nil {
				return err
			}
			query.UID = state.UID
			if query.Continue, err = c.readTries(ctx, query, emit); err != nil || state.Finished {
				return err
			}
		}
		return nil
	})
}

// readTries reads to the last page, and gives its Resume.
func (c *Client) readTries(ctx context.Context, query commands.Tries, emit func(commands.JobTry) error) (resume string, _ error) {
	for {
		page, err := request[commands.TriesPage](ctx, c, commands.ListTries, nil, query)
		if err != nil {
			return "", err
		}
		for _, try := range page.Items {
			if err := emit(try); err != nil {
				return "", err
			}
		}
		if query.Continue = page.Continue; query.Continue == "" {
			return page.Resume, nil
		}
	}
}

// WatchJobs is like WatchPods. A Job's last appearance has only the condition commands.StageCondition, with the reason Deleted.
func (c *Client) WatchJobs(ctx context.Context, selection Selection) iter.Seq2[[]*batchv1.Job, error] {
	deleted := batchv1.JobCondition{Type: commands.StageCondition, Status: corev1.ConditionTrue, Reason: string(commands.StageDeleted)}
	return watch(ctx, c, statesOf(events.KindJob, selection.Namespace, ""), selection, source[*batchv1.Job]{
		list:   c.Jobs,
		get:    c.Job,
		isGone: func(job *batchv1.Job) bool { return slices.Contains(job.Status.Conditions, deleted) },
		asGone: func(job *batchv1.Job) *batchv1.Job {
			job = job.DeepCopy()
			job.Status.Conditions = []batchv1.JobCondition{deleted}
			return job
		},
	})
}

// TrackJob yields a Job's present state and then each change, until the Job is deleted. Quick changes may show as one.
// Without a UID, it follows the Job that has the name at the start.
func (c *Client) TrackJob(ctx context.Context, target commands.Get) iter.Seq2[commands.JobState, error] {
	return iterate(func(emit func(commands.JobState) error) error {
		first, err := c.JobState(ctx, target)
		if err != nil {
			return err
		}
		t := &jobTracker{client: c, emit: emit, target: commands.Get{Namespace: first.Namespace, Name: first.Name, UID: first.UID}}
		if err := t.advance(first); err != nil {
			return err
		}
		return c.follow(ctx, commands.StateSubject(events.JobKey(first.Namespace, first.Name)), resyncOne, t)
	})
}

type jobTracker struct {
	client *Client
	target commands.Get
	emit   func(commands.JobState) error
	seq    uint64
}

func (t *jobTracker) sync(ctx context.Context) error {
	state, err := t.client.JobState(ctx, t.target)
	if err != nil {
		return err
	}
	return t.advance(state)
}

func (t *jobTracker) hear(_ context.Context, message []byte) error {
	var state commands.JobState
	if err := json.Unmarshal(message, &state); err != nil {
		return err
	}
	return t.advance(state)
}

func (t *jobTracker) advance(state commands.JobState) error {
	if state.UID != t.target.UID || state.Seq <= t.seq {
		return nil
	}
	t.seq = state.Seq
	if err := t.emit(state); err != nil || !state.Deleted {
		return err
	}
	return errStop
}

// ApplyCronJob creates or replaces a CronJob. If one of that name is terminating, it waits for the name.
func (c *Client) ApplyCronJob(ctx context.Context, cronJob *batchv1.CronJob, options WriteOptions) (commands.Reply, error) {
	manifest := *cronJob
	manifest.TypeMeta = metav1.TypeMeta{APIVersion: "batch/v1", Kind: "CronJob"}
	return Objects{Client: c, Kind: events.KindCronJob}.Apply(ctx, &manifest, options)
}

// DeleteCronJob returns once the deletion is in the log. The CronJob can be found until its Jobs are gone.
func (c *Client) DeleteCronJob(ctx context.Context, target commands.Delete) (commands.Reply, error) {
	return command(ctx, c, commands.DeleteCronJob, target, WriteOptions{})
}

// CronJob gets one CronJob.
func (c *Client) CronJob(ctx context.Context, target commands.Get) (*batchv1.CronJob, error) {
	return request[batchv1.CronJob](ctx, c, commands.GetCronJob, nil, target)
}

// CronJobs lists CronJobs in order of namespace and name.
func (c *Client) CronJobs(ctx context.Context, selection Selection) ([]*batchv1.CronJob, error) {
	return list[batchv1.CronJob](ctx, c, commands.ListCronJobs, selection)
}
