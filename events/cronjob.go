package events

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
)

// KindCronJob is the kind of a batch/v1 CronJob.
const KindCronJob Kind = "cronjob"

// CronJobKey names a CronJob.
func CronJobKey(namespace, name string) Key {
	return Key{Kind: KindCronJob, Namespace: namespace, Name: name}
}

// Scheduled says which CronJob made a Job, and for which scheduled time.
type Scheduled struct {
	CronJob    string    `json:"cronJob"`
	CronJobUID string    `json:"cronJobUID"`
	At         time.Time `json:"at"`
}

// CronJobApplied creates or changes a CronJob. The manifest has its defaults, its UID and its generation.
type CronJobApplied struct {
	CronJob *batchv1.CronJob `json:"cronJob"`
	// From is set if the schedule is new. Only its later times count.
	From time.Time `json:"from,omitzero"`
}

// RunHeld says that a scheduled time waits for an earlier Job, under the concurrencyPolicy Forbid.
type RunHeld struct {
	At time.Time `json:"at"`
}

// RunStarted gives a scheduled time its one Job.
type RunStarted struct {
	At  time.Time `json:"at"`
	Job string    `json:"job"`
	UID string    `json:"uid"`
	// Replaces says that the CronJob's unfinished Jobs are deleted.
	Replaces bool `json:"replaces,omitempty"`
}

// RunsSkipped says why the scheduled times from First to Last get no Job.
type RunsSkipped struct {
	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
	Count   int       `json:"count"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}

// RunChanged says that one of the CronJob's Jobs has finished, or has been retried.
type RunChanged struct {
	Job string `json:"job"`
	UID string `json:"uid"`
	// Revision rises with each such change of the Job.
	Revision int `json:"revision"`
	// Verdict is Complete or Failed, and empty after a retry.
	Verdict batchv1.JobConditionType `json:"verdict,omitempty"`
	Reason  string                   `json:"reason,omitempty"`
}

// RunRemoved says that one of the CronJob's Jobs has been deleted or, with a Message, why it was never created.
type RunRemoved struct {
	Job     string `json:"job"`
	UID     string `json:"uid"`
	Message string `json:"message,omitempty"`
}

// CronJobRestored keeps the CronJob from creating a Job that a backup has planned and lacks, since that Job may have run.
type CronJobRestored struct{}

// CronJobDeletionRequested starts the deletion of the CronJob's Jobs.
type CronJobDeletionRequested struct{}

// CronJobDeleted says that the CronJob's Jobs are gone, and frees its name.
type CronJobDeleted struct{}

var cronJobEvents = []Event{
	CronJobApplied{}, RunHeld{}, RunStarted{}, RunsSkipped{}, RunChanged{}, RunRemoved{},
	CronJobRestored{}, CronJobDeletionRequested{}, CronJobDeleted{},
}

func (CronJobApplied) event()           {}
func (RunHeld) event()                  {}
func (RunStarted) event()               {}
func (RunsSkipped) event()              {}
func (RunChanged) event()               {}
func (RunRemoved) event()               {}
func (CronJobRestored) event()          {}
func (CronJobDeletionRequested) event() {}
func (CronJobDeleted) event()           {}
