package audit

import (
	"time"

	"github.com/cellactor/cellactor/events"
)

// A cronJobModel lasts from a CronJob's creation to its deletion.
type cronJobModel struct {
	uid string
	// through is the last scheduled time that has been dealt with.
	through time.Time
	runs    map[string]*runModel
	leaving bool
}

type runModel struct {
	at      time.Time
	created bool
}

// checkCronJob does not work the scheduled times out again, since a zone's rules may have been corrected since.
func (inv *invariants) checkCronJob(v *verdict, commit events.Commit, event events.Event) {
	c := inv.cronJobs[commit.Key()]
	if _, applied := event.(events.CronJobApplied); applied && c == nil {
		c = &cronJobModel{uid: commit.UID, runs: map[string]*runModel{}}
		inv.cronJobs[commit.Key()] = c
	}
	v.require(c != nil && c.uid == commit.UID, "no such CronJob exists")
	if *v != "" {
		return
	}
	const again = "that scheduled time has been dealt with"
	switch e := event.(type) {
	case events.RunStarted:
		v.require(e.At.After(c.through), again)
		v.require(!c.leaving, "the CronJob is being deleted")
		c.through, c.runs[e.UID] = e.At, &runModel{at: e.At}
	case events.RunsSkipped:
		v.require(e.First.After(c.through) && !e.Last.Before(e.First), again)
		c.through = e.Last
	case events.RunHeld:
		v.require(e.At.After(c.through), again)
	case events.RunChanged:
		v.require(c.runs[e.UID] != nil && c.runs[e.UID].created, "the CronJob has no such Job")
	case events.RunRemoved:
		j := inv.jobs[events.JobKey(commit.Namespace, e.Job)]
		v.require(c.runs[e.UID] != nil, "the CronJob has no such Job")
		v.require(j == nil || string(j.job.UID) != e.UID || j.leaving, "the Job is still there")
		delete(c.runs, e.UID)
	case events.CronJobDeletionRequested:
		c.leaving = true
	case events.CronJobDeleted:
		v.require(c.leaving && len(c.runs) == 0, "nobody has asked for that, or the CronJob still has Jobs")
		delete(inv.cronJobs, commit.Key())
	case events.CronJobApplied, events.CronJobRestored:
	default:
		v.require(false, foreignEvent)
	}
}

// checkScheduled is for the creation of a Job.
func (inv *invariants) checkScheduled(v *verdict, commit events.Commit, scheduled *events.Scheduled) {
	if scheduled == nil {
		return
	}
	c := inv.cronJobs[events.CronJobKey(commit.Namespace, scheduled.CronJob)]
	v.require(c != nil && c.runs[commit.UID] != nil && c.runs[commit.UID].at.Equal(scheduled.At), "no CronJob has started that Job")
	if *v == "" {
		v.require(!c.runs[commit.UID].created, "that scheduled time has had a Job")
		c.runs[commit.UID].created = true
	}
}
