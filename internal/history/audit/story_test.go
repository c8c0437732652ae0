package audit_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/audit"
)

func second(n int) time.Time { return time.Date(2030, 1, 1, 0, 0, n, 0, time.UTC) }

// A draft is a history that a test writes, with times in seconds.
type draft struct {
	records []events.Record
	last    map[events.Key]events.Commit

	mu sync.Mutex
	// asked has the entities that have been read.
	asked []events.Key
}

func (d *draft) write(at int, key events.Key, facts ...events.Event) {
	if d.last == nil {
		d.last = map[events.Key]events.Commit{}
	}
	last := d.last[key]
	commit := events.Commit{
		Seq: uint64(len(d.records) + 1), Format: events.Format, Kind: key.Kind, Namespace: key.Namespace, Name: key.Name, UID: last.UID,
		Prev: last.Seq, Version: last.Version + 1, Time: second(at), By: fmt.Sprint("user-", at), Events: facts,
	}
	for _, fact := range facts {
		if created, is := fact.(events.PodCreated); is {
			commit.UID = string(created.Pod.UID)
		}
	}
	data, _ := commit.Encode() // Events always encode.
	d.records, d.last[key] = append(d.records, events.Record{Key: key, Seq: commit.Seq, Data: data}), commit
}

func (d *draft) Records(_ context.Context, options client.LogOptions) iter.Seq2[events.Record, error] {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.asked = append(d.asked, options.Entity)
	return func(yield func(events.Record, error) bool) {
		for _, record := range d.records {
			if options.Entity.Covers(record.Key) && !yield(record, nil) {
				return
			}
		}
	}
}

func (d *draft) create(at int, pod events.Key, uid string, labels map[string]string) {
	d.write(at, pod, events.PodCreated{
		Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: types.UID(uid), Labels: labels}},
	})
}

// perSecond is an hourly price at which a second costs a dollar.
const perSecond = 3600

func (d *draft) register(at int, cell string, hourly float64) {
	d.write(at, events.NodeKey(cell), events.NodeRegistered{Machine: events.Machine{ID: cell, Provider: "ec2", HourlyPrice: hourly}})
}

func (d *draft) ready(at int, cell string) {
	d.write(at, events.NodeKey(cell), events.ReadinessChanged{Ready: corev1.ConditionTrue})
}

func (d *draft) claim(at int, pod events.Key, attempt int, node, slot string) {
	claim := events.Claim{Namespace: pod.Namespace, Pod: pod.Name, UID: d.last[pod].UID, Attempt: attempt, Node: node, Slot: slot}
	d.write(at, pod, events.NodeChosen{Claim: claim, Host: strings.HasPrefix(node, "host")})
	d.write(at, events.NodeKey(node), events.SlotClaimed{Claim: claim})
	d.write(at, pod, events.Bound{Node: node, Steps: []string{"start"}}, events.StartAuthorized{})
}

func (d *draft) terminate(at int, cell, reason string) {
	d.write(at, events.NodeKey(cell), events.NodeEnding{Reason: reason})
	d.write(at, events.NodeKey(cell), events.NodeTerminated{})
}

func (d *draft) remove(at int, pod events.Key) {
	d.write(at, pod, events.DeletionRequested{}, events.PodFinished{Phase: corev1.PodFailed}, events.PodDeleted{})
}

func reported(containers ...corev1.ContainerStatus) events.StatusReported {
	return events.StatusReported{Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: containers}}
}

var (
	webKey      = events.PodKey("default", "web")
	mainRunning = corev1.ContainerStatus{Name: "main", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
)

func (d *draft) story(t *testing.T, uid string, now int) (*audit.Story, []audit.Namesake) {
	t.Helper()
	story, namesakes, err := audit.ReadStory(t.Context(), d, webKey, uid, second(now))
	testbed.Must(t, err)
	return story, namesakes
}

func wantText[T any](t *testing.T, got T, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func stagesOf(a *audit.Attempt) (stages []string) {
	for _, stage := range a.Stages {
		took := "open"
		if !stage.Ended.IsZero() {
			took = stage.Ended.Sub(stage.Began).String()
		}
		stages = append(stages, strings.Join(append([]string{string(stage.Name), took}, stage.Notes.Lines()...), "/"))
	}
	return stages
}

func TestAStoryCrossesNodesAndNeverReadsAHost(t *testing.T) {
	var d draft
	d.create(0, webKey, "u", nil)
	d.write(1, webKey, events.PodWaiting{Reason: "MaxCells", Message: "full"})
	d.register(10, "cell", perSecond)
	d.ready(30, "cell")
	d.claim(31, webKey, 1, "cell", protocol.WorkloadSlot)
	d.write(33, webKey, events.StepCompleted{Step: "start"})
	d.write(36, webKey, reported(mainRunning))
	d.write(60, webKey, events.AttemptEnded{Reason: "CellLost", Message: "silent"})
	d.terminate(70, "cell", protocol.EndSilent)
	d.write(71, webKey, events.Unbound{Node: "cell"})
	d.claim(75, webKey, 2, "host", protocol.WorkloadSlot)

	story, _ := d.story(t, "", 100)
	first, next := story.Attempts.Items[0], story.Attempts.Items[1]
	wantText(t, stagesOf(first), "[Waiting/31s/MaxCells: full Dispatching/2s Starting/3s Running/24s Releasing/11s]")
	wantText(t, stagesOf(next), "[Waiting/4s Dispatching/open]")
	wantText(t, first.Cost, "{59000 0 59}")
	wantText(t, next.Cost, "{0 0 0}")
	wantText(t, story.Created.By, "user-0")
	if slices.Contains(d.asked, events.NodeKey("host")) {
		t.Error("the host's history was read")
	}
}

func TestAStoryStaysShort(t *testing.T) {
	var d draft
	d.create(0, webKey, "u", nil)
	for n := 1; n <= 1000; n++ {
		cell := fmt.Sprint("cell-", n)
		d.register(n, cell, perSecond)
		d.claim(n, webKey, n, cell, protocol.WorkloadSlot)
		if n < 1000 {
			d.write(n, webKey, events.AttemptEnded{Reason: "CellLost", Message: "silent"})
			d.terminate(n, cell, protocol.EndSilent)
			d.write(n, webKey, events.Unbound{Node: cell})
		}
	}
	for run := range 500 {
		exit := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, ContainerID: fmt.Sprint(run)}}
		backOff := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: fmt.Sprint("wait ", run)}}
		d.write(2000+run, webKey, reported(corev1.ContainerStatus{Name: "main", State: exit}))
		d.write(2000+run, webKey, reported(corev1.ContainerStatus{Name: "main", State: backOff, LastTerminationState: exit}))
		d.write(2000+run, webKey, reported(corev1.ContainerStatus{Name: "main", State: mainRunning.State, LastTerminationState: exit}))
	}
	story, _ := d.story(t, "", 3000)
	last := story.Attempts.Items[len(story.Attempts.Items)-1]
	wantText(t, []int{
		story.Attempts.Count, len(story.Attempts.Items), last.Number, len(story.Trail.Items), len(d.asked),
	}, "[1000 10 1000 50 11]")
	wantText(t, story.Ends, "map[CellLost:999]")
	wantText(t, last.Exits.Lines(), "[main exited with code 1, 500 times]")
	wantText(t, stagesOf(last)[2], "Running/open/main is waiting (CrashLoopBackOff: wait 499), 500 times")
}

func TestAnOlderPodIsNeverTakenForTheLatest(t *testing.T) {
	var d draft
	for at, uid := range []string{"a", "b", "c"} {
		d.create(at, webKey, uid, nil)
		d.remove(at, webKey)
	}
	d.write(9, webKey, events.Archived{UIDs: []string{"a", "b", "c"}})
	if story, _ := d.story(t, "", 9); story.Fold.State.UID() != "c" || !story.Fold.State.Deleted {
		t.Errorf("got %+v", story.Fold)
	}

	d.records = slices.Concat(d.records[2:4], d.records[6:]) // The archives of a and c are absent.
	story, namesakes := d.story(t, "", 9)
	if story != nil || len(namesakes) != 3 || namesakes[1] != (audit.Namesake{UID: "b", CreatedAt: second(1), Phase: corev1.PodFailed}) {
		t.Errorf("got %+v and %+v", story, namesakes)
	}
	if story, _ := d.story(t, "b", 9); !story.DeletedAt.Equal(second(1)) {
		t.Errorf("got %+v", story)
	}
}
