package metrics

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

var jobsGauge = prometheus.NewDesc("cellactor_jobs", "Jobs, by status.", []string{"status"}, nil)

// The statuses of a Job that has not finished.
const (
	jobWaiting = "Waiting"
	jobRunning = "Running"
)

func (c Census) jobs(gauge gauge) (quarantined float64) {
	counts := map[string]float64{}
	for item := range c.Store.Jobs.All() {
		fold := item.Open
		quarantined += count(fold != nil && fold.Quarantine != "")
		switch {
		case item.Rest().UID != "":
			counts[item.Rest().Phase]++
		case fold != nil && fold.State.Exists():
			counts[statusOf(fold.State)]++
		}
	}
	for _, status := range []string{
		jobWaiting, jobRunning, string(batchv1.JobSuspended), string(batchv1.JobComplete), string(batchv1.JobFailed),
	} {
		gauge(jobsGauge, counts[status], status)
	}
	cronjob.Kind.In(c.Store.Tables).Each(func(fold *entity.Fold[cronjob.State]) { quarantined += count(fold.Quarantine != "") })
	return quarantined
}

func statusOf(s job.State) string {
	switch {
	case s.Finished() == "" && s.Suspended:
		return string(batchv1.JobSuspended)
	case s.Finished() == "" && s.StartTime.IsZero():
		return jobWaiting
	}
	return cmp.Or(string(s.Finished()), jobRunning)
}

// JobChanged takes a Job before and after a commit.
func (m *Metrics) JobChanged(before, after job.State) {
	if after.Finished() != "" && (before.Finished() == "" || before.UID() != after.UID()) {
		m.jobsFinished.WithLabelValues(string(after.Finished())).Inc()
	}
}

// CronJobChanged takes a CronJob before and after a commit.
func (m *Metrics) CronJobChanged(before, after cronjob.State) {
	if before.UID() == after.UID() {
		m.scheduledTimes.WithLabelValues("started").Add(float64(after.Started - before.Started))
		m.scheduledTimes.WithLabelValues("skipped").Add(float64(after.Skipped - before.Skipped))
	}
}
