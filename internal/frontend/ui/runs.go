package ui

import (
	"cmp"
	"slices"
	"time"

	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/events"
)

const (
	maxPastRuns = 50
	nextRuns    = 3
)

// runs are a CronJob's scheduled times, in Unix milliseconds.
type runs struct {
	// Past has the latest, oldest first, and Omitted counts those before.
	Past    []run   `json:"past,omitempty"`
	Omitted int     `json:"omitted"`
	Next    []int64 `json:"next,omitempty"`
	// Note says what keeps the next run from starting.
	Note string `json:"note,omitempty"`
}

// A run is the Job of one scheduled time, or a number of times that were skipped together.
type run struct {
	At  int64  `json:"at"`
	Job string `json:"job,omitempty"`
	UID string `json:"uid,omitempty"`
	// Status is Running, Complete, Failed or Deleted, or else the reason for skipping.
	Status  string `json:"status"`
	Skipped int    `json:"skipped,omitempty"`
}

const runRunning = "Running"

func (r *runs) apply(event events.Event) {
	switch e := event.(type) {
	case events.RunStarted:
		r.Past = append(r.Past, run{At: e.At.UnixMilli(), Job: e.Job, UID: e.UID, Status: runRunning})
	case events.RunsSkipped:
		r.Past = append(r.Past, run{At: e.First.UnixMilli(), Status: e.Reason, Skipped: e.Count})
	case events.RunChanged:
		if changed := r.find(e.UID); changed != nil {
			changed.Status = cmp.Or(string(e.Verdict), runRunning)
		}
	case events.RunRemoved:
		if removed := r.find(e.UID); removed != nil && removed.Status == runRunning {
			removed.Status = "Deleted"
		}
	}
	if len(r.Past) > maxPastRuns {
		r.Omitted += max(r.Past[0].Skipped, 1)
		r.Past = r.Past[1:]
	}
}

func (r *runs) find(uid string) *run {
	if at := slices.IndexFunc(r.Past, func(each run) bool { return each.UID == uid }); at >= 0 {
		return &r.Past[at]
	}
	return nil
}

// plan adds the times that follow now.
func (r *runs) plan(s *cronjob.State, now time.Time) {
	times, err := s.Schedule()
	switch {
	case err != nil:
		r.Note = clip(err.Error())
		return
	case !s.DeletingAt.IsZero() || s.Deleted:
		r.Note = "None, since it is deleted."
		return
	case isSuspended(s.CronJob):
		r.Note = "None while it is suspended."
		return
	case !s.Held.IsZero():
		r.Note = "A run is held until the earlier Job has finished."
	}
	from := slices.MaxFunc([]time.Time{now, s.Through}, time.Time.Compare)
	for next := times.Next(from); !next.IsZero() && len(r.Next) < nextRuns; next = times.Next(next) {
		r.Next = append(r.Next, next.UnixMilli())
	}
}
