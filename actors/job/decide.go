package job

import (
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// errBehind keeps a controller that has not yet read a commit from acknowledging a message that follows from it.
var errBehind = commands.Refuse(commands.Unavailable, "this controller does not know the Job's pod yet")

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

// Decide gives the events that a command leads to, or a refusal. All that follows from the command is in the same
// commit, so no crash can come between a pod's success and the verdict.
func (Rules) Decide(s State, command reactor.Message, now time.Time) (entity.Decision, error) {
	d := &decision{State: s, now: now.UTC()}
	if tend, is := command.(protocol.TendJob); is {
		return d.tend(tend), nil
	}
	if err := d.take(command); err != nil {
		return entity.Decision{}, err
	}
	d.advance()
	return entity.Decision{UID: d.UID(), Events: d.facts}, nil
}

func (d *decision) take(command reactor.Message) error {
	switch c := command.(type) {
	case protocol.ApplyJob:
		return d.apply(c)
	case protocol.DeleteJob:
		err := d.Find(c.Key.Name, c.UID)
		if err == nil {
			d.delete("")
		}
		return err
	case protocol.RetryJob:
		return d.retry(c)
	case protocol.HaltJob:
		d.halt(c)
	case protocol.PodNews:
		return d.hear(c)
	case allNews:
		for _, news := range c {
			if err := d.hear(news); err != nil {
				return err
			}
		}
	case result:
		if c.uid == d.UID() && c.retries == d.Retries && d.Exists() {
			c.take(d)
		}
	default:
		return fmt.Errorf("a job does not take %T", command)
	}
	return nil
}

// advance records what the state and the time call for.
func (d *decision) advance() {
	if !d.Exists() {
		return
	}
	if d.Deleting() {
		d.advanceDeletion()
		return
	}
	if d.Verdict == nil {
		d.followSuspend()
	}
	if d.open() && !d.Suspended && d.StartTime.IsZero() && !d.blocked() && !d.lacksInputs() {
		d.record(events.JobStarted{})
	}
	if verdict := d.verdict(d.now); verdict != nil {
		d.record(*verdict)
	}
	if d.running() {
		d.stopSurplus()
		d.planTries()
	}
	if d.Verdict != nil && len(d.Tries) == 0 && d.FinishedAt.IsZero() {
		d.record(events.JobFinished{})
	}
}

func (d *decision) followSuspend() {
	switch wanted := *d.Job.Spec.Suspend; {
	case wanted && !d.Suspended:
		d.record(events.JobSuspended{})
	case !wanted && d.Suspended:
		d.record(events.JobResumed{})
	}
}

// Find refuses a command for a Job that is not there, or that does not have the UID, if one is given.
func (s State) Find(name, uid string) error {
	switch {
	case !s.Exists():
		return commands.Refuse(commands.NotFound, "job %q not found", name)
	case uid != "" && uid != s.UID():
		return commands.Refuse(commands.Conflict, "job %q has the UID %s, not %s", name, s.UID(), uid)
	}
	return nil
}

func (d *decision) retry(c protocol.RetryJob) error {
	switch err := d.Find(c.Key.Name, c.UID); {
	case err != nil:
		return err
	case d.Deleting():
		return commands.Refuse(commands.Conflict, "job %q is being deleted", c.Key.Name)
	case d.Finished() == "":
		return commands.Refuse(commands.Conflict, "job %q has not finished; only a failed Job can be retried", c.Key.Name)
	case d.Finished() == batchv1.JobComplete:
		return commands.Refuse(commands.Conflict, "job %q is Complete, so there is nothing to retry", c.Key.Name)
	}
	d.record(events.JobRetried{})
	return nil
}

func (d *decision) halt(c protocol.HaltJob) {
	switch {
	case c.UID != d.UID() || d.Deleting() || d.Verdict != nil:
	case c.StopPods:
		d.record(*failed(c.Reason, c.Message))
	case d.Halt == nil:
		d.record(c.JobHalted)
	}
}

func (d *decision) delete(why string) {
	if !d.Deleting() {
		d.record(events.JobDeletionRequested{Message: why})
	}
}

func (d *decision) advanceDeletion() {
	if !d.Emptied && d.Planned == 0 {
		d.record(events.JobEmptied{})
	}
	if d.Emptied && !d.owesNews() {
		d.record(events.JobDeleted{})
	}
}

// tend carries out a CronJob's wish. The decision has the Job's UID only if the Job is there to report.
func (d *decision) tend(c protocol.TendJob) entity.Decision {
	switch {
	case !d.HasHad(c.UID) && c.Wish == protocol.Create && !d.Exists():
		d.record(events.JobApplied{Job: first(c.Job, c.UID), Scheduled: &c.Scheduled})
	case !d.HasHad(c.UID):
		return entity.Record(events.Forestalled{UID: c.UID})
	case !d.Exists() || d.UID() != c.UID:
		return entity.Decision{}
	case c.Wish == protocol.Remove:
		d.delete("its CronJob has replaced it, or is being deleted")
	case c.Wish == protocol.Prune && d.Finished() != "":
		d.delete("it is past its CronJob's history limit")
	}
	d.advance()
	return entity.Decision{UID: c.UID, Events: d.facts}
}
