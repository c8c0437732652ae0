// Package cronjob holds the rules of a CronJob. Its history deals with the scheduled times in order: each gets one
// RunStarted, or is part of one RunsSkipped. A Job's name and UID derive from its time, so a repeat creates no second Job.
package cronjob

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/kube/schedule"
)

// Rules are the pure functions of a CronJob.
type Rules struct{}

// State is the fold of one name's commits.
type State struct {
	// CronJob is the manifest, and nil if the name has never been used or its history is archived.
	CronJob   *batchv1.CronJob
	CreatedAt time.Time
	// UsedUIDs has those of all CronJobs of this name.
	UsedUIDs []string
	// Through is the moment up to which every scheduled time has been dealt with. It never goes back, even if the clock does.
	Through time.Time
	// Held is the scheduled time that waits for an earlier Job, if one does.
	Held time.Time
	// Started and Skipped count the scheduled times.
	Started, Skipped int
	// Runs has the Jobs that may exist, the oldest first.
	Runs                       []Run
	LastScheduled, LastSuccess time.Time
	DeletingAt                 time.Time
	Deleted                    bool
}

// A Run is the Job of one scheduled time.
type Run struct {
	At       time.Time
	Job, UID string
	// Verdict is empty while the Job is unfinished. Revision is that of the Job's last news.
	Verdict  batchv1.JobConditionType
	Revision int
	// Interrupted says that the controller has ended the Job, which is kept for a retry.
	Interrupted bool
	// Replaced says that the Job is to be deleted.
	Replaced bool
	// from is the manifest at the run's time. It is nil once the Job must no longer be created.
	from *batchv1.CronJob
}

// Exists reports whether the name is taken.
func (s State) Exists() bool { return s.CronJob != nil && !s.Deleted }

// UID is empty if the name has never been used.
func (s State) UID() string {
	if s.CronJob == nil {
		return ""
	}
	return string(s.CronJob.UID)
}

func (s State) key() events.Key { return events.CronJobKey(s.CronJob.Namespace, s.CronJob.Name) }
func (s State) deleting() bool  { return !s.DeletingAt.IsZero() }

// Schedule gives the times of the manifest. It fails only for a zone that this machine no longer knows.
func (s State) Schedule() (schedule.Schedule, error) {
	zone, err := schedule.Zone(s.CronJob.Spec.TimeZone)
	if err != nil {
		return schedule.Schedule{}, err
	}
	return schedule.Parse(s.CronJob.Spec.Schedule, zone)
}

// Active gives the runs whose Jobs have not finished.
func (s State) Active() []Run {
	return slices.DeleteFunc(slices.Clone(s.Runs), func(run Run) bool { return run.Verdict != "" })
}

func (s State) find(uid string) int {
	return slices.IndexFunc(s.Runs, func(run Run) bool { return run.UID == uid })
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	s.Runs = slices.Clone(s.Runs)
	switch e := event.(type) {
	case events.CronJobApplied:
		if !s.Exists() {
			s = State{CreatedAt: in.Time, UsedUIDs: append(slices.Clip(s.UsedUIDs), string(e.CronJob.UID))}
		}
		s.CronJob = e.CronJob
		if e.From.After(s.Through) {
			s.Through = e.From
		}
	case events.Archived:
		return State{UsedUIDs: e.UIDs}
	case events.RunHeld:
		s.Held = e.At
	case events.RunsSkipped:
		s.Through, s.Held = e.Last, time.Time{}
		s.Skipped += e.Count
	case events.RunStarted:
		s.Through, s.Held, s.LastScheduled = e.At, time.Time{}, e.At
		s.Started++
		for i, run := range s.Runs {
			s.Runs[i].Replaced = run.Replaced || e.Replaces && run.Verdict == ""
		}
		s.Runs = append(s.Runs, Run{At: e.At, Job: e.Job, UID: e.UID, from: s.CronJob})
	case events.RunChanged:
		run := &s.Runs[s.find(e.UID)]
		run.Verdict, run.Revision, run.from = e.Verdict, e.Revision, nil
		run.Interrupted = e.Reason == protocol.ReasonControllerDown || e.Reason == protocol.ReasonRestored
		if e.Verdict == batchv1.JobComplete {
			s.LastSuccess = in.Time
		}
	case events.RunRemoved:
		s.Runs = slices.DeleteFunc(s.Runs, func(run Run) bool { return run.UID == e.UID })
	case events.CronJobRestored:
		for i := range s.Runs {
			s.Runs[i].from = nil
		}
	case events.CronJobDeletionRequested:
		s.DeletingAt = in.Time
	case events.CronJobDeleted:
		s.Deleted = true
	}
	return s
}

// Tombstone implements entity.Closable.
func (Rules) Tombstone(s State) (events.Archived, bool) {
	return entity.TombstoneOf(s.UsedUIDs), !s.Exists()
}
