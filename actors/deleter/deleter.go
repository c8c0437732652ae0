// Package deleter carries out the deletions of sets of pods, and a down. It works from
// what the log says has begun, so after a crash it goes on where the last one stopped.
package deleter

import (
	"fmt"
	"strconv"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

const (
	// window is how many pods of one deletion are asked at once. Their commits fill a batch.
	window = 1000
	// downPoll is how often a down looks at what is left.
	downPoll = 100 * time.Millisecond
)

// A Registry is what the deleter reads of the log.
type Registry interface {
	// PodsToDelete gives a command for each pod that a deletion covers, in the order in which to send them.
	PodsToDelete(protocol.DeletionSummary) []protocol.DeletePod
	OpenLaunches() []protocol.LaunchSummary
	// JobsToHalt gives the Jobs that may still make pods.
	JobsToHalt() []protocol.JobSummary
	// Remaining counts what a down waits for. With awaitHosts, that includes hosts that may still reconnect.
	Remaining(awaitHosts bool) commands.Remaining
}

type deleter struct {
	env       reactor.Env
	registry  Registry
	startedAt time.Time
	tasks     map[events.Key]*task
}

// A task is one deletion. It goes in rounds, since a pod may join the set meanwhile, or fail to answer.
type task struct {
	protocol.DeletionSummary
	// done has the pods that have answered, pending those that this round has yet to ask.
	done     map[podID]bool
	pending  []protocol.DeletePod
	inFlight int
	// failures counts the rounds in a row in which something went unanswered, and failed says that of this round.
	failures int
	failed   bool
}

type podID struct {
	key events.Key
	uid string
}

// New makes the deleter.
func New(env reactor.Env, registry Registry) reactor.Reactor {
	return &deleter{env: env, registry: registry, startedAt: env.Now(), tasks: map[events.Key]*task{}}
}

func (*deleter) Start() {}

func (d *deleter) Receive(request reactor.Request) {
	summary, isSummary := request.Message.(protocol.DeletionSummary)
	if !isSummary {
		request.Reply(nil, fmt.Errorf("the deleter does not take %T", request.Message))
		return
	}
	switch known := d.tasks[summary.Key]; {
	case !summary.Live():
		delete(d.tasks, summary.Key)
	case known != nil && (known.Seq == summary.Seq || !summary.Open):
		known.Open = summary.Open
	case summary.Open:
		t := &task{DeletionSummary: summary, done: map[podID]bool{}}
		d.tasks[t.Key] = t
		d.roundAfter(t, 0)
	}
}

func (d *deleter) roundAfter(t *task, wait time.Duration) {
	d.env.After(wait, func() {
		if d.tasks[t.Key] == t {
			d.round(t)
		}
	})
}

func (d *deleter) round(t *task) {
	if t.IsDown() {
		for _, launch := range d.registry.OpenLaunches() {
			d.env.Call(t.call(protocol.Halt{Launch: launch.ID}), reactor.NoReply)
		}
	}
	if t.IsDown() && t.Open && d.haltJobs(t) {
		return
	}
	for _, pod := range d.registry.PodsToDelete(t.DeletionSummary) {
		if !t.done[podID{pod.Key, pod.UID}] {
			t.pending = append(t.pending, pod)
		}
	}
	switch {
	case len(t.pending) > 0:
		d.send(t)
	case !t.IsDown():
		d.finish(t, protocol.FinishDeletion{ID: t.Key.Name, Seq: t.Seq})
	case t.Open && d.registry.Remaining(d.env.Now().Sub(d.startedAt) < protocol.ReconnectGracePeriod).None():
		d.finish(t, protocol.FinishDown{Seq: t.Seq})
	default:
		d.roundAfter(t, downPoll)
	}
}

var jobDown = events.JobHalted{
	Reason: protocol.ReasonControllerDown, Message: "cellactor down has ended it; cellactor retry runs what is left",
}

// haltJobs comes before the pods of a down, or a Job would count them as failures and make others. It reports whether there is any.
func (d *deleter) haltJobs(t *task) bool {
	jobs := d.registry.JobsToHalt()
	for _, job := range jobs[:min(len(jobs), window)] {
		t.inFlight++
		d.env.Call(t.call(protocol.HaltJob{Key: job.Key, UID: job.UID, JobHalted: jobDown, StopPods: true}), reactor.Done(func(err error) {
			t.inFlight--
			t.failed = t.failed || err != nil
			d.send(t)
		}))
	}
	return len(jobs) > 0
}

func (d *deleter) send(t *task) {
	for len(t.pending) > 0 && t.inFlight < window {
		pod := t.pending[0]
		t.pending = t.pending[1:]
		t.inFlight++
		d.env.Call(t.call(pod), reactor.Done(func(err error) {
			t.inFlight--
			if isFinal(err) {
				t.done[podID{pod.Key, pod.UID}] = true
			} else {
				t.failed = true
			}
			d.send(t)
		}))
	}
	if t.inFlight == 0 {
		d.endRound(t)
	}
}

// isFinal reports whether a pod need not be asked again. That includes a pod that is gone, replaced or quarantined.
func isFinal(err error) bool {
	code := commands.CodeOf(err)
	return err == nil || code != "" && code != commands.Unavailable
}

func (d *deleter) endRound(t *task) {
	if !t.failed {
		t.failures = 0
		d.roundAfter(t, 0)
		return
	}
	t.failed = false
	t.failures++
	d.roundAfter(t, backoff.Quick.Delay(t.failures, t.Key.Name))
}

// finish leads to another round unless the summary has ended the task by then.
func (d *deleter) finish(t *task, message reactor.Message) {
	d.env.Call(reactor.Call{Message: message, Cause: t.cause()}, reactor.Done(func(error) {
		t.failed = true
		d.endRound(t)
	}))
}

func (t *task) cause() string { return "seq:" + strconv.FormatUint(t.Seq, 10) }

func (t *task) call(message reactor.Message) reactor.Call {
	return reactor.Call{Message: message, By: t.By, Cause: t.cause()}
}
