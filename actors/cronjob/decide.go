package cronjob

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// errBehind keeps a controller that has not yet read a commit from acknowledging a message that follows from it.
var errBehind = commands.Refuse(commands.Unavailable, "this controller does not know the CronJob's Job yet")

// A decision gathers the events of one commit, and has the state that they lead to.
type decision struct {
	State
	facts events.List
	now   time.Time
}

func (d *decision) record(fact events.Event) {
	d.facts = append(d.facts, fact)
	d.State = Rules{}.Evolve(d.State, fact, events.Commit{Time: d.now})
}

// Decide gives the events that a command leads to, or a refusal.
func (Rules) Decide(s State, command reactor.Message, now time.Time) (entity.Decision, error) {
	d := &decision{State: s, now: now.UTC()}
	if err := d.take(command); err != nil {
		return entity.Decision{}, err
	}
	if d.Exists() && d.deleting() && len(d.Runs) == 0 {
		d.record(events.CronJobDeleted{})
	}
	return entity.Decision{UID: d.UID(), Events: d.facts}, nil
}

func (d *decision) take(command reactor.Message) error {
	switch c := command.(type) {
	case protocol.ApplyCronJob:
		return d.apply(c)
	case protocol.DeleteCronJob:
		return d.delete(c)
	case protocol.JobNews:
		return d.hear(c)
	case protocol.ReconcileCronJob:
		d.reconcile()
	case absent:
		if at := d.find(c.uid); at >= 0 {
			d.record(events.RunRemoved{Job: d.Runs[at].Job, UID: c.uid, Message: c.why})
		}
	case due: // A Job's end starts nothing by itself. The timer does, and a down holds that back.
		if d.Exists() && !d.deleting() {
			d.serve(missed)
		}
	default:
		return fmt.Errorf("a cronjob does not take %T", command)
	}
	return nil
}

func (d *decision) apply(c protocol.ApplyCronJob) error {
	next := *c.CronJob
	switch {
	case !d.Exists() && slices.Contains(d.UsedUIDs, c.UID):
		return commands.Refuse(commands.AlreadyExists, "cronjob %q has had the UID %s before", next.Name, c.UID)
	case !d.Exists():
		next.UID, next.Generation = types.UID(c.UID), 1
		d.record(events.CronJobApplied{CronJob: &next, From: d.now})
		return nil
	case d.deleting():
		return commands.Refuse(commands.Unavailable, "cronjob %q is still terminating; try again when it is gone", next.Name)
	}
	last := d.CronJob
	next.UID, next.Generation = last.UID, last.Generation
	if equality.Semantic.DeepEqual(&next, last) {
		return nil
	}
	if !equality.Semantic.DeepEqual(next.Spec, last.Spec) {
		next.Generation++
	}
	d.serve(missed) // What is due belongs to the old manifest.
	applied := events.CronJobApplied{CronJob: &next}
	if next.Spec.Schedule != last.Spec.Schedule || !equality.Semantic.DeepEqual(next.Spec.TimeZone, last.Spec.TimeZone) {
		d.skipAll(d.whyUnserved(rescheduled))
		applied.From = d.now
	}
	d.record(applied)
	if *last.Spec.Suspend {
		d.serve(suspended)
	}
	return nil
}

func (d *decision) delete(c protocol.DeleteCronJob) error {
	switch {
	case !d.Exists():
		return commands.Refuse(commands.NotFound, "cronjob %q not found", c.Key.Name)
	case c.UID != "" && c.UID != d.UID():
		return commands.Refuse(commands.Conflict, "cronjob %q has the UID %s, not %s", c.Key.Name, d.UID(), c.UID)
	case !d.deleting():
		d.skipAll(d.whyUnserved(deleted))
		d.record(events.CronJobDeletionRequested{})
	}
	return nil
}

func (d *decision) reconcile() {
	if !d.Exists() || d.deleting() {
		return
	}
	d.skipAll(restored)
	if slices.ContainsFunc(d.Runs, func(run Run) bool { return run.from != nil }) {
		d.record(events.CronJobRestored{})
	}
}

func (d *decision) hear(news protocol.JobNews) error {
	owner := news.Scheduled.CronJobUID
	if !slices.Contains(d.UsedUIDs, owner) || owner == d.UID() && news.Scheduled.At.After(d.Through) {
		return errBehind
	}
	switch at := d.find(news.UID); {
	case at < 0:
	case news.Deleted:
		d.record(events.RunRemoved{Job: news.Job, UID: news.UID})
	case news.Revision > d.Runs[at].Revision:
		d.record(news.RunChanged)
	}
	return nil
}
