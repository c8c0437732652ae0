package job

import (
	"testing"
	"time"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

// Each of these tests is for a fault that Kubernetes' Job controller has had. The numbers are those of kubernetes/kubernetes.

// podOf gives the entity of the Job's oldest pod, and the message that the Job owes it.
func podOf(r *rig) (*rulestest.Driver[pod.State], protocol.TendPod) {
	wish := rulestest.OwedBy[protocol.TendPod](r.Driver)[0]
	return rulestest.NewDriver(r.t, pod.Rules{KeepFinished: time.Second}, wish.To()), wish
}

func graceful(r *rig) *rig {
	r.State.Job.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(30))
	return r
}

// #105200
func TestAPodsEndThatComesTwiceCountsOnce(t *testing.T) {
	r := start(t, "completions: 3")
	news := r.exit(0, 0)
	r.Do(news)
	r.State = rulestest.Fold(Rules{}, key, r.History) // The controller restarts.
	if got := r.Do(news); got != "" {
		t.Errorf("the repeat records %s", got)
	}
	r.want("[1] +1 -0")
}

// #130103
func TestNoCrashComesBetweenTheLastSuccessAndTheVerdict(t *testing.T) {
	r := start(t, "")
	p, create := podOf(r)
	p.Do(create)
	// A controller that crashed before the Job's commit owes only the same pod again.
	if again := rulestest.OwedBy[protocol.TendPod](r.Driver); len(again) != 1 || p.Do(again[0]) != "" {
		t.Errorf("it owes %+v", again)
	}
	if got := r.Do(r.exit(0, 0)); got != "TryEnded JobJudged JobFinished" || len(Rules{}.Effects(r.State)) > 0 {
		t.Errorf("the one commit has %s", got)
	}
}

// #120790
func TestACreationWhoseReplyIsLostMakesOnePod(t *testing.T) {
	r := start(t, "")
	p, create := podOf(r)
	if first, second := p.Do(create), p.Do(create); first != "PodCreated" || second != "" {
		t.Errorf("got %q, then %q", first, second)
	}
	if got := r.Answer(create.Member.UID, entity.Accepted{UID: p.Last.UID}); got != "" {
		t.Errorf("the answer leads to %s", got)
	}
	r.want("[0] +0 -0")
}

// #125410
func TestADeletedPodThatExitsWithZeroCountsOneWay(t *testing.T) {
	for policy, want := range map[string]string{"TerminatingOrFailed": "[0] +0 -1", "Failed": "[] +1 -0" + completed} {
		r := start(t, "podReplacementPolicy: "+policy)
		deleted := r.news(0)
		deleted.CutShort = true
		r.Do(deleted)
		r.Do(deleted)
		r.Pass(time.Minute)
		r.want(map[string]string{"TerminatingOrFailed": "[0! 0] +0 -1", "Failed": "[0!] +0 -0"}[policy])
		r.cut(0, 0)
		r.want(want)
	}
}

// #109485
func TestACreationThatArrivesAfterTheJobHasFailedMakesNoPod(t *testing.T) {
	r := start(t, "activeDeadlineSeconds: 1")
	p, late := podOf(r)
	r.Pass(time.Second)
	r.want("[0!] +0 -0 FailureTarget:DeadlineExceeded")
	_, remove := podOf(r)
	p.Do(remove)
	r.Answer("remove/", entity.Accepted{UID: p.Last.UID})
	r.want("[] +0 -0" + failedAs("DeadlineExceeded"))
	if got := p.Do(late); got != "" || p.State.Exists() {
		t.Errorf("the late creation records %s", got)
	}
}

// #111608
func TestFailuresCountAfterTheirPodsAreGoneAndArchived(t *testing.T) {
	r := graceful(start(t, "backoffLimit: 1"))
	for range 2 {
		p, create := podOf(r)
		p.Do(create)
		p.Do(protocol.DeletePod{Key: p.Key})
		p.Pass(time.Hour)
		if !p.State.Exists() {
			t.Fatal("the pod goes before it is counted")
		}
		r.Do(rulestest.OwedBy[protocol.PodNews](p)[0])
		if got := p.Answer("end/", nil); got != "PodCounted PodDeleted" {
			t.Fatalf("got %s", got)
		}
		tombstone, _ := p.Tombstone(pod.Rules{})
		p.State = pod.Rules{}.Evolve(p.State, tombstone, events.Commit{})
		if got := p.Do(create); got != "" {
			t.Errorf("an archived pod is created again: %s", got)
		}
		r.Pass(time.Hour)
	}
	r.want("[] +0 -2" + failedAs("BackoffLimitExceeded"))
}

// #70251
func TestPodsThatAllFailStayWithinTheLimitAndTheParallelism(t *testing.T) {
	r := start(t, "completions: 100, parallelism: 10, backoffLimit: 10")
	for r.State.Verdict == nil {
		r.end(r.State.Tries[0].Origin.Index, 1)
		r.Pass(time.Hour) // Each failure is replaced before the next, which is the worst case.
	}
	if r.State.Failed != 11 || r.State.Planned != 20 {
		t.Errorf("%d pods were made, and %d had failed by the verdict", r.State.Planned, r.State.Failed)
	}
}

func TestAControllerThatIsBehindDoesNotSwallowAPodsEnd(t *testing.T) {
	r := start(t, "completions: 2")
	behind := r.State
	r.end(0, 0)
	for _, s := range []State{{}, behind} {
		if _, err := (Rules{}).Decide(s, r.exit(1, 0), r.Now); commands.CodeOf(err) != commands.Unavailable {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnIndexWhoseNameIsTakenGetsTheNextName(t *testing.T) {
	r := start(t, "backoffLimit: 0")
	p, create := podOf(r)
	stranger := create
	stranger.Member.UID = "another"
	p.Do(stranger)
	p.Do(create)
	r.Answer(create.Member.UID, entity.Accepted{UID: p.Last.UID})
	r.want("[0] +0 -0")
	if _, next := podOf(r); next.Member.Name != create.Member.Name+"-2" || p.State.UID() != "another" {
		t.Errorf("the next pod is %s", next.Member.Name)
	}
}
