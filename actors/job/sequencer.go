package job

import (
	"fmt"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// The sequencer holds the Jobs' questions about each other, so that a long pipeline fills no Job's own queue.
// It keeps nothing that must survive it, since each Job asks again.
type sequencer struct {
	stateOf func(events.Key) State
	// held has the latest question of each Job that asks.
	held map[events.Key]reactor.Request
	// followers has the Jobs that need others.
	followers map[events.Key]protocol.JobSummary
}

// NewSequencer makes the sequencer. StateOf gives a Job's latest state.
func NewSequencer(stateOf func(events.Key) State) reactor.Reactor {
	return &sequencer{stateOf: stateOf, held: map[events.Key]reactor.Request{}, followers: map[events.Key]protocol.JobSummary{}}
}

func (*sequencer) Start() {}

func (q *sequencer) Receive(request reactor.Request) {
	switch m := request.Message.(type) {
	case protocol.JobSummary:
		q.jobChanged(m)
	case protocol.AwaitJobs:
		q.held[m.Job] = request
		q.review(m.Job)
	case protocol.AwaitFollowers:
		q.held[m.Job] = request
		q.review(m.Job)
	default:
		request.Reply(nil, fmt.Errorf("the sequencer does not take %T", m))
	}
}

func (q *sequencer) jobChanged(job protocol.JobSummary) {
	neededBefore := q.followers[job.Key].Needs
	q.followers[job.Key] = job
	if len(job.Needs) == 0 {
		delete(q.followers, job.Key)
		if _, awaitedJobs := q.held[job.Key].Message.(protocol.AwaitJobs); awaitedJobs {
			delete(q.held, job.Key)
		}
	}
	for _, name := range neededBefore {
		q.review(events.JobKey(job.Key.Namespace, name))
	}
	for _, follower := range q.followersOf(job.Key) {
		q.review(follower)
	}
}

func (q *sequencer) followersOf(job events.Key) (keys []events.Key) {
	for follower := range maps.Values(q.followers) {
		if follower.Follows(job) {
			keys = append(keys, follower.Key)
		}
	}
	slices.SortFunc(keys, events.Key.Compare)
	return keys
}

// review answers a Job's question, if there is something new to say.
func (q *sequencer) review(asker events.Key) {
	request := q.held[asker]
	switch question := request.Message.(type) {
	case protocol.AwaitJobs:
		answer := q.standing(question)
		if answer.Waiting != "" && answer.Waiting == question.Waiting {
			return
		}
		request.Reply(reactor.Answer(question, answer, nil))
	case protocol.AwaitFollowers:
		if len(q.followersOf(asker)) > 0 {
			return
		}
		request.Reply(nil, nil)
	}
	delete(q.held, asker)
}

func (q *sequencer) standing(question protocol.AwaitJobs) (answer protocol.JobsAnswer) {
	for _, name := range question.After {
		switch s := q.stateOf(events.JobKey(question.Job.Namespace, name)); {
		case s.Exists() && !s.Deleting() && s.Finished() == batchv1.JobFailed:
			return protocol.JobsAnswer{Failed: fmt.Sprintf("it comes after the Job %s, which has failed (%s)", name, s.Verdict.Reason)}
		case answer.Waiting != "":
		case !s.Exists() || s.Deleting():
			answer.Waiting = fmt.Sprintf("it comes after the Job %s, which does not exist", name)
		case s.Finished() == "":
			answer.Waiting = fmt.Sprintf("it comes after the Job %s, which has not finished", name)
		}
	}
	return answer
}
