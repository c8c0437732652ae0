package commands

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/events"
)

// The subjects of Jobs and CronJobs.
const (
	// ApplyJob takes the manifest of one batch/v1 Job, and creates or changes it. CreateJob refuses a name that is taken.
	// With a generateName and no name, both create a Job under a new name.
	ApplyJob  = "cell.cmd.job.apply"
	CreateJob = "cell.cmd.job.create"
	// DeleteJob takes a Delete.
	DeleteJob = "cell.cmd.job.delete"
	// RetryJob takes a Get, and opens a failed Job again.
	RetryJob = "cell.cmd.job.retry"
	// GetJob and ListJobs give batch/v1 Jobs.
	GetJob   = "cell.query.job.get"
	ListJobs = "cell.query.job.list"
	// GetJobState takes a Get and gives a JobState. With a UID, it also finds a deleted Job until that is archived.
	GetJobState = "cell.query.job.state"
	// ListTries takes a Tries and gives a TriesPage. It finds the Jobs that GetJobState does.
	ListTries = "cell.query.job.tries"

	// ApplyCronJob takes the manifest of one batch/v1 CronJob, and creates or replaces it. DeleteCronJob takes a Delete.
	ApplyCronJob  = "cell.cmd.cronjob.apply"
	DeleteCronJob = "cell.cmd.cronjob.delete"
	// GetCronJob and ListCronJobs give batch/v1 CronJobs.
	GetCronJob   = "cell.query.cronjob.get"
	ListCronJobs = "cell.query.cronjob.list"
)

// JobWaitingCondition is the type of the condition of a Job that waits for another Job, or for an input.
const JobWaitingCondition = "cellactor/Waiting"

// JobState is published whenever any of it changes.
type JobState struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
	// Completions is nil for a Job that ends at its first success.
	Completions *int32 `json:"completions,omitempty"`
	// Active, Succeeded and Failed count pods, as the Job's status does. FailedIndexes counts the indexes that get no further try.
	Active        int32 `json:"active"`
	Succeeded     int32 `json:"succeeded"`
	Failed        int32 `json:"failed"`
	FailedIndexes int32 `json:"failedIndexes,omitempty"`
	// Waiting says which Job or input keeps the Job from starting.
	Waiting   string `json:"waiting,omitempty"`
	Suspended bool   `json:"suspended,omitempty"`
	// Verdict is Complete or Failed. Finished follows once the last pod has ended.
	Verdict  batchv1.JobConditionType `json:"verdict,omitempty"`
	Reason   string                   `json:"reason,omitempty"`
	Message  string                   `json:"message,omitempty"`
	Finished bool                     `json:"finished,omitempty"`
	// Dollars adds up the cost of the pods that have ended.
	Dollars float64 `json:"dollars,omitempty"`
	// Retries counts the times that the Job was opened again.
	Retries  int  `json:"retries,omitempty"`
	Deleting bool `json:"deleting,omitempty"`
	// Deleted is set in the Job's last message. Its name is free.
	Deleted bool      `json:"deleted,omitempty"`
	Seq     uint64    `json:"seq"`
	Time    time.Time `json:"time"`
}

// Tries asks for a Job's record of its pods, which outlasts them.
type Tries struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// UID, if set, must match.
	UID string `json:"uid,omitempty"`
	// Index, if set, keeps only that index's tries. Failures keeps only those that ended in failure.
	Index    *int32 `json:"index,omitempty"`
	Failures bool   `json:"failures,omitempty"`
	// Continue is that of the previous page.
	Continue string `json:"continue,omitempty"`
}

// A TriesPage has the tries that have ended, in the order of their ends, and then those under way. A try that ends
// between two pages may come twice. A page may be empty though more follow.
type TriesPage struct {
	Items []JobTry `json:"items"`
	// Continue is empty on the last page. That has Resume, which as a later Continue gives what has begun or ended since.
	Continue string `json:"continue,omitempty"`
	Resume   string `json:"resume,omitempty"`
}

// A JobTry is one pod of a Job. While it is under way, it has only its index, its number, and its pod's name and UID.
type JobTry struct {
	events.TryEnded
	// Retries counts the Job's retries before this try. Each starts the tries' numbers again.
	Retries int `json:"retries,omitempty"`
	// EndedAt is zero while the try is under way.
	EndedAt time.Time `json:"endedAt,omitzero"`
}

// Failed reports whether the try has ended, and has neither succeeded nor been stopped for free.
func (t JobTry) Failed() bool {
	return !t.EndedAt.IsZero() && t.Outcome != events.OutcomeSucceeded && t.Outcome != events.OutcomeStopped
}
