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
	// Remaining counts what a down waits for. With awaitHosts, that includes hosts that may still reconnect.
	Remaining(awaitHosts bool) commands.Remaining
}

type deleter struct {
	env       reactor.Env
	registry  Registry
	startedAt time.Time
	jobs      map[events.Key]*job
}

// A job is one deletion. It goes in rounds, since a pod may join the set meanwhile, or fail to answer.
type job struct {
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
	return &deleter{env: env, registry: registry, startedAt: env.Now(), jobs: map[events.Key]*job{}}
}

func (*deleter) Start() {}

func (d *deleter) Receive(request reactor.Request) {
	summary, isSummary := request.Message.(protocol.DeletionSummary)
	if !isSummary {
		request.Reply(nil, fmt.Errorf("the deleter does not take %T", request.Message))
		return
	}
	switch known := d.jobs[summary.Key]; {
	case !summary.Live():
		delete(d.jobs, summary.Key)
	case known != nil && (known.Seq == summary.Seq || !summary.Open):
		known.Open = summary.Open
	case summary.Open:
		j := &job{DeletionSummary: summary, done: map[podID]bool{}}
		d.jobs[j.Key] = j
		d.roundAfter(j, 0)
	}
}

func (d *deleter) roundAfter(j *job, wait time.Duration) {
	d.env.After(wait, func() {
		if d.jobs[j.Key] == j {
			d.round(j)
		}
	})
}

func (d *deleter) round(j *job) {
	if j.IsDown() {
		for _, launch := range d.registry.OpenLaunches() {
			d.env.Call(j.call(protocol.Halt{Launch: launch.ID}), reactor.NoReply)
		}
	}
	for _, pod := range d.registry.PodsToDelete(j.DeletionSummary) {
		if !j.done[podID{pod.Key, pod.UID}] {
			j.pending = append(j.pending, pod)
		}
	}
	switch {
	case len(j.pending) > 0:
		d.send(j)
	case !j.IsDown():
		d.finish(j, protocol.FinishDeletion{ID: j.Key.Name, Seq: j.Seq})
	case j.Open && d.registry.Remaining(d.env.Now().Sub(d.startedAt) < protocol.ReconnectGracePeriod).None():
		d.finish(j, protocol.FinishDown{Seq: j.Seq})
	default:
		d.roundAfter(j, downPoll)
	}
}

func (d *deleter) send(j *job) {
	for len(j.pending) > 0 && j.inFlight < window {
		pod := j.pending[0]
		j.pending = j.pending[1:]
		j.inFlight++
		d.env.Call(j.call(pod), reactor.Done(func(err error) {
			j.inFlight--
			if isFinal(err) {
				j.done[podID{pod.Key, pod.UID}] = true
			} else {
				j.failed = true
			}
			d.send(j)
		}))
	}
	if j.inFlight == 0 {
		d.endRound(j)
	}
}

// isFinal reports whether a pod need not be asked again. That includes a pod that is gone, replaced or quarantined.
func isFinal(err error) bool {
	code := commands.CodeOf(err)
	return err == nil || code != "" && code != commands.Unavailable
}

func (d *deleter) endRound(j *job) {
	if !j.failed {
		j.failures = 0
		d.roundAfter(j, 0)
		return
	}
	j.failed = false
	j.failures++
	d.roundAfter(j, backoff.Quick.Delay(j.failures, j.Key.Name))
}

// finish leads to another round unless the summary has ended the job by then.
func (d *deleter) finish(j *job, message reactor.Message) {
	d.env.Call(reactor.Call{Message: message, Cause: j.cause()}, reactor.Done(func(error) {
		j.failed = true
		d.endRound(j)
	}))
}

func (j *job) cause() string { return "seq:" + strconv.FormatUint(j.Seq, 10) }

func (j *job) call(message reactor.Message) reactor.Call {
	return reactor.Call{Message: message, By: j.By, Cause: j.cause()}
}
