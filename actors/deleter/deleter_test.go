package deleter

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/engine/reactor/reactortest"
)

var (
	set  = protocol.DeletionSummary{Key: events.DeletionKey("d"), Seq: 7, Open: true}
	down = protocol.DeletionSummary{Key: events.ClusterKey, Seq: 7, Open: true}

	podA     = protocol.DeletePod{Key: events.PodKey("default", "a"), UID: "a-1"}
	podB     = protocol.DeletePod{Key: events.PodKey("default", "b"), UID: "b-1"}
	finished = protocol.FinishDeletion{ID: "d", Seq: 7}
)

// A rig is a deleter, and the registry that it reads.
type rig struct {
	reactortest.Env
	t         *testing.T
	covered   []protocol.DeletePod
	launches  []protocol.LaunchSummary
	jobs      []protocol.JobSummary
	remaining commands.Remaining
}

func (r *rig) PodsToDelete(protocol.DeletionSummary) []protocol.DeletePod { return r.covered }
func (r *rig) OpenLaunches() []protocol.LaunchSummary                     { return r.launches }
func (r *rig) JobsToHalt() []protocol.JobSummary                          { return r.jobs }
func (r *rig) Remaining(bool) commands.Remaining                          { return r.remaining }

func begin(t *testing.T, deletion protocol.DeletionSummary, covered ...protocol.DeletePod) *rig {
	r := &rig{t: t, covered: covered}
	reactortest.Tell(New(&r.Env, r), deletion)
	return r
}

// want lets time pass, and compares what has been sent meanwhile.
func (r *rig) want(after time.Duration, want ...reactor.Message) []reactortest.Sent {
	r.t.Helper()
	r.Advance(after)
	sent := r.Take()
	var got []reactor.Message
	for _, call := range sent {
		got = append(got, call.Message)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Fatalf("the commands differ (-want +got):\n%s", diff)
	}
	return sent
}

func TestASetsDeletionGoesOnUntilEachPodHasAnswered(t *testing.T) {
	r := begin(t, set, podA, podB)
	sent := r.want(0, podA, podB)
	sent[0].Reply(nil, nil)
	sent[1].Reply(nil, errors.New("no answer"))
	r.want(0)
	r.want(time.Second, podB)[0].Reply(nil, commands.Refuse(commands.Unavailable, "try again"))
	r.want(time.Second, podB)[0].Reply(nil, commands.Refuse(commands.NotFound, "it is gone"))
	r.want(0, finished)
}

func TestAPodThatJoinsTheSetMeanwhileIsDeletedToo(t *testing.T) {
	r := begin(t, set, podA)
	sent := r.want(0, podA)
	r.covered = append(r.covered, podB)
	sent[0].Reply(nil, nil)
	r.want(0, podB)
}

func TestTheEndOfADeletionIsSentUntilItIsRecorded(t *testing.T) {
	r := begin(t, set)
	r.want(0, finished)[0].Reply(nil, errors.New("no answer"))
	r.want(time.Second, finished)
}

func TestOnlyAWindowOfPodsIsAskedAtOnce(t *testing.T) {
	var pods []protocol.DeletePod
	for i := range window + 2 {
		pods = append(pods, protocol.DeletePod{UID: fmt.Sprint(i)})
	}
	r := begin(t, set, pods...)
	r.Advance(0)
	sent := r.Take()
	if len(sent) != window {
		t.Fatalf("%d pods are asked at once, want %d", len(sent), window)
	}
	sent[0].Reply(nil, nil)
	r.want(0, pods[window])
}

func TestADownLastsUntilNothingIsLeft(t *testing.T) {
	r := begin(t, down)
	for _, r.remaining = range []commands.Remaining{{Pods: 1}, {Cells: 1}, {Searching: true}, {Reconnecting: true}} {
		r.want(time.Second)
	}
	r.remaining = commands.Remaining{}
	r.want(time.Second, protocol.FinishDown{Seq: 7})
}

func TestADownKeepsHaltingTheOpenLaunches(t *testing.T) {
	r := begin(t, down)
	r.launches, r.remaining = []protocol.LaunchSummary{{ID: "l"}}, commands.Remaining{Cells: 1}
	r.want(0, protocol.Halt{Launch: "l"})
	r.want(downPoll, protocol.Halt{Launch: "l"})
}

func TestADownEndsTheJobsBeforeItDeletesTheirPods(t *testing.T) {
	r := begin(t, down, podA)
	r.jobs = []protocol.JobSummary{{Key: events.JobKey("default", "sweep"), UID: "uid"}}
	halt := protocol.HaltJob{Key: r.jobs[0].Key, UID: "uid", JobHalted: jobDown, StopPods: true}
	r.want(0, halt)[0].Reply(nil, errors.New("no answer"))
	sent := r.want(time.Second, halt)
	r.jobs = nil
	sent[0].Reply(nil, nil)
	r.want(0, podA)
}
