package cronjob

import (
	"fmt"
	"math"
	"time"

	"github.com/google/uuid"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/events"
)

// MaxActive bounds the unfinished Jobs of one CronJob.
const MaxActive = 100

// An excuse says why a scheduled time gets no Job.
type excuse struct{ reason, message string }

var (
	missed      = excuse{"Missed", "no controller was running, or the clock jumped; only the latest of the missed times starts"}
	suspended   = excuse{"Suspended", "the CronJob was suspended"}
	forbidden   = excuse{"Forbidden", "an earlier Job had not finished, and the concurrencyPolicy is Forbid"}
	tooLate     = excuse{"TooLate", "it could not start within startingDeadlineSeconds"}
	tooMany     = excuse{"TooManyJobs", fmt.Sprintf("the CronJob has %d unfinished Jobs, which is the limit", MaxActive)}
	rescheduled = excuse{"Rescheduled", "the schedule was changed before it could start"}
	deleted     = excuse{"Deleted", "the CronJob was deleted before it could start"}
	restored    = excuse{"Restored", "the log was restored from a backup, so it may have had a Job already"}
)

// A span is the scheduled times that are due. BeforeLast is zero if there is only one.
type span struct {
	first, beforeLast, last time.Time
	count                   int
}

func (d *decision) dueTimes() (times span) {
	schedule, err := d.Schedule()
	if err != nil {
		return times
	}
	times.first = schedule.Next(d.Through)
	for at := times.first; !at.IsZero() && !at.After(d.now); at = schedule.Next(at) {
		times.beforeLast, times.last = times.last, at
		times.count++
	}
	return times
}

func (d *decision) skip(first, last time.Time, count int, why excuse) {
	if count > 0 {
		d.record(events.RunsSkipped{First: first, Last: last, Count: count, Reason: why.reason, Message: why.message})
	}
}

func (d *decision) skipAll(why excuse) {
	times := d.dueTimes()
	d.skip(times.first, times.last, times.count, why)
}

// whyUnserved gives the reason for which due times have had to wait, or else the given one.
func (d *decision) whyUnserved(otherwise excuse) excuse {
	switch {
	case *d.CronJob.Spec.Suspend:
		return suspended
	case !d.Held.IsZero() && otherwise != suspended:
		return forbidden
	}
	return otherwise
}

// serve deals with the times that are due. Only the latest can start, and the others are skipped with the excuse.
func (d *decision) serve(earlier excuse) {
	if *d.CronJob.Spec.Suspend {
		return
	}
	times := d.dueTimes()
	if times.count == 0 {
		return
	}
	d.skip(times.first, times.beforeLast, times.count-1, d.whyUnserved(earlier))
	at, active, policy := times.last, len(d.Active()), d.CronJob.Spec.ConcurrencyPolicy
	switch late := d.tooLateAt(at); {
	case !late.IsZero() && !d.now.Before(late):
		d.skip(at, at, 1, d.whyUnserved(tooLate))
	case active > 0 && policy == batchv1.ForbidConcurrent:
		if !d.Held.Equal(at) {
			d.record(events.RunHeld{At: at})
		}
	case active >= MaxActive:
		d.skip(at, at, 1, tooMany)
	default:
		minute := at.Unix() / 60
		d.record(events.RunStarted{
			At: at, Job: fmt.Sprint(d.CronJob.Name, "-", minute), UID: uuid.NewSHA1(uuid.Nil, fmt.Append(nil, d.UID(), "/", minute)).String(),
			Replaces: active > 0 && policy == batchv1.ReplaceConcurrent,
		})
	}
}

// tooLateAt is zero without a starting deadline. Lateness counts in whole seconds, so that a deadline of 0 can be met.
func (s State) tooLateAt(scheduled time.Time) time.Time {
	seconds := s.CronJob.Spec.StartingDeadlineSeconds
	if seconds == nil {
		return time.Time{}
	}
	return scheduled.Add(time.Duration(min(*seconds, math.MaxInt32)+1) * time.Second)
}

// nextDecision is when time alone next changes something, and zero for never.
func (s State) nextDecision() time.Time {
	schedule, err := s.Schedule()
	switch {
	case err != nil || s.deleting() || *s.CronJob.Spec.Suspend:
		return time.Time{}
	case s.Held.IsZero():
		return schedule.Next(s.Through)
	case len(s.Active()) == 0 || s.CronJob.Spec.ConcurrencyPolicy != batchv1.ForbidConcurrent:
		return s.Held
	}
	next := schedule.Next(s.Held)
	if late := s.tooLateAt(s.Held); !late.IsZero() && late.Before(next) {
		return late
	}
	return next
}
