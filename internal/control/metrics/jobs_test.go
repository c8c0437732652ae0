package metrics_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/metrics"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

func TestJobsAndScheduledTimesAreCounted(t *testing.T) {
	store, m := readmodel.NewStore(), metrics.New()
	store.Jobs.Limit(1, true) // One of the finished Jobs is packed.
	failure := []events.Event{events.JobJudged{Verdict: batchv1.JobFailed}, events.JobFinished{}}
	for name, history := range map[string][]events.Event{
		"waits": nil, "runs": {events.JobStarted{}}, "paused": {events.JobSuspended{}}, "failed": failure, "failed-too": failure,
	} {
		manifest := &batchv1.Job{}
		manifest.UID = "uid"
		commit := events.Commit{Seq: 1, Time: time.Now(), Events: append(events.List{events.JobApplied{Job: manifest}}, history...)}
		fold := entity.Fold[job.State]{Key: events.JobKey("default", name)}.ApplyCommit(job.Rules{}, commit)
		store.Jobs.Put(&fold)
		m.JobChanged(job.State{}, fold.State)
		m.JobChanged(fold.State, fold.State)
	}
	skipped := cronjob.Rules{}.Evolve(cronjob.State{}, events.RunsSkipped{Count: 5}, events.Commit{})
	m.CronJobChanged(cronjob.State{}, cronjob.Rules{}.Evolve(skipped, events.RunStarted{}, events.Commit{}))
	m.Registry.MustRegister(metrics.Census{
		Store: &store, Paused: func() bool { return false }, Log: func() (uint64, uint64, error) { return 0, 0, io.EOF },
	})
	testbed.Must(t, testutil.GatherAndCompare(m.Registry, strings.NewReader(`
# HELP cellactor_jobs Jobs, by status.
# TYPE cellactor_jobs gauge
cellactor_jobs{status="Complete"} 0
cellactor_jobs{status="Failed"} 2
cellactor_jobs{status="Running"} 1
cellactor_jobs{status="Suspended"} 1
cellactor_jobs{status="Waiting"} 1
# HELP cellactor_jobs_finished_total Jobs that have finished.
# TYPE cellactor_jobs_finished_total counter
cellactor_jobs_finished_total{verdict="Complete"} 0
cellactor_jobs_finished_total{verdict="Failed"} 2
# HELP cellactor_scheduled_times_total Scheduled times of CronJobs, by whether they got a Job.
# TYPE cellactor_scheduled_times_total counter
cellactor_scheduled_times_total{outcome="skipped"} 5
cellactor_scheduled_times_total{outcome="started"} 1
`), "cellactor_jobs", "cellactor_jobs_finished_total", "cellactor_scheduled_times_total"))
}
