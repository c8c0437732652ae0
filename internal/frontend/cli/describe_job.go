package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/kube/schedule"
)

func (r *describer) job(ctx context.Context, d *description, object *batchv1.Job) error {
	state, err := r.client.JobState(ctx, client.TargetOf(object))
	if err != nil {
		return err
	}
	failures, more, err := failedIndexes(ctx, r.client, state)
	if err != nil {
		return err
	}
	pending, err := pendingReasons(ctx, r.client, state)
	if err != nil {
		return err
	}
	status := object.Status
	d.metadata(object.ObjectMeta)
	d.field("Status", joinDetails(job.StatusWord(object), state.Waiting, state.Reason, state.Message))
	if owner := metav1.GetControllerOf(object); owner != nil {
		d.field("Controlled By", owner.Kind+"/"+owner.Name)
	}
	d.time("Started", *cmp.Or(status.StartTime, &metav1.Time{}))
	d.time("Completed", *cmp.Or(status.CompletionTime, &metav1.Time{}))
	d.field("Pods", fmt.Sprintf("%d active (%d ready), %d succeeded, %d failed",
		status.Active, *status.Ready, status.Succeeded, status.Failed))
	d.field("Pending", pending...)
	if state.Retries > 0 {
		d.field("Retried", Count(state.Retries, "time"))
	}
	if state.Dollars > 0 {
		d.field("Cost", dollarText(state.Dollars))
	}
	if podspec.IsIndexed(object) {
		d.section("Indexes", func() {
			d.field("Completed", orNone(shortened(status.CompletedIndexes)))
			d.field("Failed", shortened(valueText(status.FailedIndexes)))
		})
	}
	d.table("Failures", []string{"Index", "Exit Code", "Tries", "Pod", "Reason"}, failureRows(failures, more))
	describeJobSpec(d, object.Spec)
	var conditions [][]string
	for _, c := range status.Conditions {
		conditions = append(conditions, []string{string(c.Type), string(c.Status), joinDetails(c.Reason, c.Message)})
	}
	d.table("Conditions", []string{"Type", "Status", "Reason"}, conditions)
	return nil
}

// pendingReasons has a line for each reason why a Job's pods have not started, with the message of one of them.
func pendingReasons(ctx context.Context, c *client.Client, state commands.JobState) (lines []string, _ error) {
	pods, err := c.Pods(ctx, pendingPodsOf(state))
	counts, messages := map[string]int{}, map[string]string{}
	for _, pod := range pods {
		reason, message := whyPending(pod)
		counts[reason]++
		messages[reason] = message
	}
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		lines = append(lines, joinDetails(Count(counts[reason], "pod"), reason, messages[reason]))
	}
	return lines, err
}

// shortened cuts a long list of indexes, which get -o yaml has whole.
func shortened(indexes string) string {
	const longest = 200
	if len(indexes) <= longest {
		return indexes
	}
	return indexes[:strings.LastIndex(indexes[:longest], ",")] + ",…"
}

// valueText is empty for nil.
func valueText[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

func secondsText[N int32 | int64](seconds *N) string {
	if seconds == nil {
		return ""
	}
	return (time.Duration(*seconds) * time.Second).String()
}

func describeJobSpec(d *description, spec batchv1.JobSpec) {
	d.field("Completions", valueText(spec.Completions))
	d.field("Parallelism", valueText(spec.Parallelism))
	d.field("Completion Mode", valueText(spec.CompletionMode))
	var limits, onFailure, onSuccess []string
	if *spec.BackoffLimit != math.MaxInt32 {
		limits = append(limits, fmt.Sprint(*spec.BackoffLimit, " in all"))
	}
	if spec.BackoffLimitPerIndex != nil {
		limits = append(limits, fmt.Sprint(*spec.BackoffLimitPerIndex, " for each index"))
	}
	if spec.MaxFailedIndexes != nil {
		limits = append(limits, fmt.Sprint("at most ", countIndexes(int(*spec.MaxFailedIndexes)), " may fail"))
	}
	for _, rule := range cmp.Or(spec.PodFailurePolicy, &batchv1.PodFailurePolicy{}).Rules {
		if codes := rule.OnExitCodes; codes != nil {
			code := joinDetails(valueText(codes.ContainerName), fmt.Sprint("exit code ", codes.Operator, " ", codes.Values))
			onFailure = append(onFailure, fmt.Sprint(rule.Action, " on ", code))
		}
		for _, pattern := range rule.OnPodConditions {
			onFailure = append(onFailure, fmt.Sprintf("%s on %s=%s", rule.Action, pattern.Type, pattern.Status))
		}
	}
	for _, rule := range cmp.Or(spec.SuccessPolicy, &batchv1.SuccessPolicy{}).Rules {
		among := cmp.Or(shortened(valueText(rule.SucceededIndexes)), "the indexes")
		onSuccess = append(onSuccess, cmp.Or(valueText(rule.SucceededCount), "all")+" of "+among)
	}
	d.field("Backoff Limit", limits...)
	d.field("Failure Policy", onFailure...)
	d.field("Success Policy", onSuccess...)
	d.field("Deadline", secondsText(spec.ActiveDeadlineSeconds))
	d.field("Time To Live", secondsText(spec.TTLSecondsAfterFinished))
	d.section("Pod Template", func() {
		template := spec.Template
		d.field("Annotations", pairs(template.Annotations)...)
		d.field("Restart Policy", string(template.Spec.RestartPolicy))
		d.section("Containers", func() {
			for _, container := range podspec.Containers(&corev1.Pod{Spec: template.Spec}) {
				d.section(container.Name, func() { describeContainer(d, container, nil) })
			}
		})
		var volumes [][]string
		for _, volume := range template.Spec.Volumes {
			volumes = append(volumes, volumeRow(volume))
		}
		d.table("Volumes", []string{"Name", "Type", "Source"}, volumes)
	})
}

// describeCronJob gives the scheduled times in the CronJob's own zone.
func describeCronJob(ctx context.Context, d *description, source archive.Source, object *batchv1.CronJob) error {
	spec := object.Spec
	zone, err := schedule.Zone(spec.TimeZone)
	if err != nil {
		return fmt.Errorf("spec.timeZone: %w", err)
	}
	inZone := func(at time.Time) string { return at.In(zone).Format(time.RFC1123Z) }
	s, skips, err := readCronJob(ctx, source, object)
	if err != nil {
		return err
	}
	d.metadata(object.ObjectMeta)
	d.field("Schedule", spec.Schedule)
	d.field("Time Zone", zone.String())
	d.field("Concurrency", string(spec.ConcurrencyPolicy))
	d.field("Start Deadline", secondsText(spec.StartingDeadlineSeconds))
	d.field("History", fmt.Sprintf("%d successful, %d failed", *spec.SuccessfulJobsHistoryLimit, *spec.FailedJobsHistoryLimit))
	times, err := schedule.Parse(spec.Schedule, zone)
	if err != nil {
		return fmt.Errorf("spec.schedule: %w", err)
	}
	now := time.Now()
	switch next := times.Next(slices.MaxFunc([]time.Time{now, s.Through}, time.Time.Compare)); {
	case object.DeletionTimestamp != nil:
		d.field("Next", "none, since it is being deleted")
	case *spec.Suspend:
		d.field("Next", "none while it is suspended")
	case !next.IsZero():
		d.field("Next", inZone(next)+", in "+age(now, next))
	}
	if !s.Held.IsZero() {
		d.field("Held", inZone(s.Held)+", until the earlier Job has finished")
	}
	var runs, skipped [][]string
	for _, run := range s.Runs {
		runs = append(runs, []string{run.Job, inZone(run.At), cmp.Or(string(run.Verdict), "Active")})
	}
	d.table("Jobs", []string{"Name", "Scheduled", "Status"}, runs)
	if omitted := skips.Omitted(); omitted > 0 {
		skipped = append(skipped, []string{"", "", fmt.Sprintf("(%d earlier entries are in cellactor audit log)", omitted)})
	}
	for _, skip := range skips.Items {
		when := inZone(skip.First)
		if skip.Count > 1 {
			when += " to " + inZone(skip.Last)
		}
		skipped = append(skipped, []string{when, fmt.Sprint(skip.Count), joinDetails(skip.Reason, skip.Message)})
	}
	d.table("Skipped", []string{"Scheduled", "Count", "Reason"}, skipped)
	d.section("Job Template", func() {
		d.field("Annotations", pairs(spec.JobTemplate.Annotations)...)
		describeJobSpec(d, spec.JobTemplate.Spec)
	})
	return nil
}

// readCronJob folds a CronJob's history, and keeps its latest skips.
func readCronJob(
	ctx context.Context, source archive.Source, object *batchv1.CronJob,
) (s cronjob.State, skips audit.Latest[events.RunsSkipped], _ error) {
	const maxSkips = 10
	for commit, err := range audit.Commits(ctx, source, client.LogOptions{Entity: events.CronJobKey(object.Namespace, object.Name)}) {
		if err == nil {
			err = commit.Flaw()
		}
		if err != nil {
			return s, skips, err
		}
		if commit.UID != string(object.UID) {
			continue
		}
		for _, event := range commit.Events {
			s = cronjob.Rules{}.Evolve(s, event, commit.Commit)
			if skip, is := event.(events.RunsSkipped); is {
				skips.Items = append(skips.Items[max(0, len(skips.Items)+1-maxSkips):], skip)
				skips.Count++
			}
		}
	}
	return s, skips, nil
}
