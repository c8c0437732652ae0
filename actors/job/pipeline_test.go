package job

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/engine/reactor/reactortest"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

const takesResults = `template: {spec: {volumes: [{name: in, csi: {driver: cellactor, volumeAttributes: {artifactsOf: job/first}}}]}}`

func startAfter(t *testing.T, after, spec string) *rig {
	r, job := newRig(t), manifestOf(t, spec)
	job.Annotations = map[string]string{podspec.AfterAnnotation: after}
	r.Do(protocol.ApplyJob{Job: job, UID: "uid"})
	return r
}

func TestAJobWaitsForEarlierJobsAndThenChoosesItsInputsOnce(t *testing.T) {
	r := startAfter(t, "job/first", "completions: 2, activeDeadlineSeconds: 1, "+takesResults)
	r.Answer("after/", protocol.JobsAnswer{Waiting: "not yet"})
	r.Pass(time.Hour)
	r.want("[] +0 -0 cellactor/Waiting:WaitingForJob")
	r.Answer("after/", protocol.JobsAnswer{})
	r.Answer("inputs/", protocol.InputsAnswer{Waiting: "being gathered"})
	r.want("[] +0 -0 cellactor/Waiting:WaitingForInput")
	r.Answer("inputs/", protocol.InputsAnswer{Inputs: []events.Input{{Volume: "in", From: "job/first"}}})
	r.end(0, 0)
	r.want("[1] +1 -0")
	if inputs := rulestest.OwedBy[protocol.TendPod](r.Driver)[0].Inputs; len(inputs) != 1 || len(r.State.Needs()) > 0 {
		t.Errorf("the second pod gets %v, and the Job needs %v", inputs, r.State.Needs())
	}
}

func TestAJobFailsWithAnEarlierJobAndWaitsAgainAfterARetry(t *testing.T) {
	r := startAfter(t, "job/first", "")
	r.Answer("after/", protocol.JobsAnswer{Failed: "first has failed"})
	r.want("[] +0 -0" + failedAs(ReasonEarlierJobFailed))
	r.Do(protocol.RetryJob{Key: key})
	r.want("[] +0 -0")
	r.Answer("after/", protocol.JobsAnswer{})
	r.want("[0] +0 -0")
}

func TestTheSequencerAnswersWhenThereIsNews(t *testing.T) {
	first, firstKey := newRig(t), events.JobKey(key.Namespace, "first")
	q := NewSequencer(func(events.Key) State { return first.State })
	var answers []string
	ask := func(message reactor.Message) {
		note := func(answer reactor.Result, _ error) { answers = append(answers, fmt.Sprint(answer)) }
		q.Receive(reactor.Request{Message: message, Reply: note})
	}
	want := func(part string) {
		t.Helper()
		if got := strings.Join(answers, "|"); !strings.Contains(got, part) || (part == "") != (got == "") {
			t.Fatalf("got %q, want %q", got, part)
		}
		answers = nil
	}
	question := protocol.AwaitJobs{Job: key, After: []string{"first"}}
	reactortest.Tell(q, protocol.JobSummary{Key: key, Needs: question.After})
	ask(question)
	want("first, which does not exist")

	first = start(t, "backoffLimit: 0")
	question.Waiting = "it comes after the Job first, which has not finished"
	ask(question)
	want("")
	first.end(0, 1)
	reactortest.Tell(q, protocol.JobSummary{Key: firstKey})
	want("has failed (BackoffLimitExceeded)")

	first.Do(protocol.RetryJob{Key: key})
	first.end(0, 0)
	ask(protocol.AwaitFollowers{Job: firstKey})
	want("") // Its time to live is over, and the follower has yet to hear.
	ask(question)
	want("{ }")
	reactortest.Tell(q, protocol.JobSummary{Key: key})
	want("<nil>")
}

func TestACycleIsFound(t *testing.T) {
	needs := map[string][]string{"a": {"b", "c"}, "b": {"c", "missing"}, "first": {"a", "loop"}, "loop": {"first", "sweep"}}
	for _, c := range [][3]string{
		{"job/a job/b", "", ""}, {"job/sweep", "", "sweep sweep"}, {"job/a", takesResults, "sweep first loop sweep"},
	} {
		job := manifestOf(t, c[1])
		job.Annotations = map[string]string{podspec.AfterAnnotation: c[0]}
		if got := strings.Join(Cycle(job, func(name string) []string { return needs[name] }), " "); got != c[2] {
			t.Errorf("after %s: got %q", c[0], got)
		}
	}
}
