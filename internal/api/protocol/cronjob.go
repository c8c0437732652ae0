package protocol

import (
	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// ApplyCronJob brings an admitted CronJob. UID is used if that creates it.
type ApplyCronJob struct {
	CronJob *batchv1.CronJob
	UID     string
}

// DeleteCronJob asks for the deletion of a CronJob and its Jobs. UID, if set, must match.
type DeleteCronJob struct {
	Key events.Key
	UID string
}

// ReconcileCronJob tells a CronJob that its history comes from a backup, so that its times until now may have had their Jobs.
type ReconcileCronJob struct{ Key events.Key }

// TendJob brings a CronJob's wish for one of its Jobs.
type TendJob struct {
	Wish Wish
	Key  events.Key
	UID  string
	// Job and Scheduled are set for Create.
	Job       *batchv1.Job
	Scheduled events.Scheduled
}

// JobNews tells a CronJob that one of its Jobs has finished, runs again or is deleted. The answer comes once that is recorded.
type JobNews struct {
	CronJob   events.Key
	Scheduled events.Scheduled
	events.RunChanged
	Deleted bool
}

// CronJobSummary is the Summary of a CronJob.
type CronJobSummary struct {
	Key    events.Key
	Exists bool
}

// Live implements Summary.
func (s CronJobSummary) Live() bool { return s.Exists }

func (m ApplyCronJob) To() reactor.Address {
	return events.CronJobKey(m.CronJob.Namespace, m.CronJob.Name)
}
func (m DeleteCronJob) To() reactor.Address    { return m.Key }
func (m ReconcileCronJob) To() reactor.Address { return m.Key }
func (m TendJob) To() reactor.Address          { return m.Key }
func (m JobNews) To() reactor.Address          { return m.CronJob }
func (s CronJobSummary) To() reactor.Address   { return s.Key }
