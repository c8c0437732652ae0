package controller_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func forgetful(o *setup) {
	o.KeepClosed = 1
	controllertest.KeepCells(&o.Options)
}

func (r *rig) runToItsEnd(manifest string, headers ...string) (created commands.Reply, pod *corev1.Pod) {
	created = r.runAndDelete(manifest, headers...)
	return created, r.await(created, commands.StageDeleted)
}

// pushOut closes other pods and cells, so that the earlier ones leave memory.
func (r *rig) pushOut(name string) {
	for range 2 {
		r.runToItsEnd(manifest("generateName: filler-", "Never", "echo, hello"))
	}
	testbed.Eventually(r, name+" has left memory", func() bool { return !r.controller.Remembers(events.PodKey("default", name)) })
}

func TestWhatHasLeftMemoryStillHolds(t *testing.T) {
	r := start(t, forgetful)
	first, pod := r.runToItsEnd(job("old"), commands.HeaderMessageID, "1")
	sameUID := manifest("name: old, uid: "+first.UID, "Never", "echo, hello")
	for what, check := range map[string]func(){
		"a repeat gets the first answer": func() {
			if again := r.accept(commands.CreatePod, job("old"), commands.HeaderMessageID, "1"); again.UID != first.UID || again.Seq != first.Seq {
				t.Errorf("got %+v, want %+v", again, first)
			}
		},
		"a UID runs once":        func() { r.refuse(commands.AlreadyExists, commands.CreatePod, sameUID) },
		"and a dry run knows it": func() { r.refuse(commands.AlreadyExists, commands.CreatePod, sameUID, commands.HeaderDryRun, "true") },
		"its UID finds it":       func() { r.await(first, commands.StageDeleted) },
		"its name does not":      func() { r.refuse(commands.NotFound, commands.GetPod, "name: old") },
		"its cell is found": func() {
			node := decode[corev1.Node](r, r.request(commands.GetNode, "name: "+pod.Spec.NodeName))
			if r.controller.Remembers(events.NodeKey(node.Name)) || client.NodeStage(&node) != commands.StageTerminated {
				t.Errorf("got %+v", node)
			}
		},
	} {
		t.Log(what)
		r.pushOut("old")
		states := r.subscribe("cell.state.pod.default.old")
		check()
		r.request(commands.ListPods, "")
		if pending(states) > 0 {
			t.Error("its end was announced again")
		}
	}
	r.pushOut("old")
	second := r.accept(commands.CreatePod, service("old"))
	r.await(second, commands.StageRunning)
	r.restart() // Its replay forgets the first pod before it comes to the second.
	r.refuse(commands.AlreadyExists, commands.CreatePod, sameUID)
	r.await(second, commands.StageRunning)
}

func TestAReplayForgetsANameThatCameBackAndClosedAgain(t *testing.T) {
	r := start(t, forgetful)
	for range 2 {
		r.runToItsEnd(job("again"))
		r.pushOut("again")
	}
	r.restart()
	r.pushOut("again")
}

func pending(subscription *nats.Subscription) int {
	count, _, _ := subscription.Pending()
	return count
}

func TestAFinishedPodExpiresAndIsStillFound(t *testing.T) {
	r := start(t, forgetful, func(o *setup) { o.Config.Pods.KeepFinished.Duration = time.Second })
	running, first := r.accept(commands.CreatePod, service("web")), r.accept(commands.CreatePod, manifest("name: job", "Never", "exit, '3'"))
	var last commands.PodState
	for state, err := range r.client.Track(t.Context(), commands.Get{Namespace: "default", Name: "job", UID: first.UID}) {
		testbed.Must(t, err)
		last = state
	}
	if !last.Expired || last.Stage != commands.StageFinished || last.ExitCodes["main"] != 3 {
		t.Errorf("its last state is %+v", last)
	}
	if listed := decode[corev1.PodList](r, r.request(commands.ListPods, "")).Items; len(listed) != 1 || string(listed[0].UID) != running.UID {
		t.Errorf("the listing has %v", listed)
	}
	r.accept(commands.DeletePod, "name: web")
	r.pushOut("job")
	if byName := decode[corev1.Pod](r, r.request(commands.GetPod, "name: job")); string(byName.UID) != first.UID ||
		byName.Status.Phase != corev1.PodFailed {
		t.Errorf("its name finds %+v", byName)
	}
	r.refuse(commands.NotFound, commands.DeletePod, "name: job")
	r.await(r.accept(commands.CreatePod, service("job")), commands.StageRunning)
	if byUID := r.await(first, commands.StageFinished); !client.HasExpired(byUID) ||
		byUID.Status.ContainerStatuses[0].State.Terminated.ExitCode != 3 {
		t.Errorf("its UID finds %+v", byUID)
	}
}

// withASnapshot has a service, a name that has come back, and closed history before and after the snapshot.
func withASnapshot(t *testing.T) (r *rig, services []commands.Reply) {
	r = start(t, forgetful)
	services = append(services, r.accept(commands.CreatePod, service("web")))
	for i := range 4 {
		r.runToItsEnd(job(fmt.Sprint("job-", i)))
	}
	r.controller.TakeSnapshot(t, r.logLength())
	services = append(services, r.accept(commands.CreatePod, service("job-0")))
	r.await(services[1], commands.StageRunning)
	r.controller.TakeSnapshot(t, r.logLength())
	services = append(services, r.accept(commands.CreatePod, service("job-1")))
	r.await(services[2], commands.StageRunning)
	return r, services
}

func (r *rig) wantRunning(services []commands.Reply) {
	pods := decode[corev1.PodList](r, r.request(commands.ListPods, "")).Items
	for _, s := range services {
		if !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return string(p.UID) == s.UID && p.Status.Phase == corev1.PodRunning }) ||
			len(pods) != len(services) {
			r.Errorf("%s is not running, or more are: %v", s.Name, pods)
		}
	}
}

func TestAStartReadsTheSnapshotInPlaceOfTheClosedHistory(t *testing.T) {
	r, services := withASnapshot(t)
	length := int64(r.logLength())
	r.restart()
	if folded := r.controller.Folded(); folded >= length {
		t.Errorf("it has folded %d commits of %d", folded, length)
	}
	r.wantRunning(services)
	for _, s := range services {
		r.accept(commands.DeletePod, "name: "+s.Name)
		if pod := r.await(s, commands.StageDeleted); pod.Status.Phase != corev1.PodSucceeded {
			t.Errorf("its cell has not outlived the restart: %+v", pod.Status)
		}
	}
}

func TestASnapshotThatDoesNotAgreeIsPassedOver(t *testing.T) {
	for name, spoil := range map[string]func(text []byte) []byte{
		"cut short": func(text []byte) []byte { return text[:len(text)/2] },
		"empty":     func([]byte) []byte { return nil },
		"changed": func(text []byte) []byte {
			text[len(text)/2] ^= 1
			return text
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, services := withASnapshot(t)
			text, err := os.ReadFile(r.options.Dir.Snapshot())
			testbed.Must(t, errors.Join(err, os.WriteFile(r.options.Dir.Snapshot(), spoil(text), 0o600)))
			r.restart()
			if folded, length := r.controller.Folded(), int64(r.logLength()); folded < length {
				t.Errorf("it has folded %d commits of %d", folded, length)
			}
			r.wantRunning(services)
		})
	}
	t.Run("of a log that went another way", func(t *testing.T) {
		r, older := start(t, forgetful), filepath.Join(t.TempDir(), "store")
		write := func(namespace string) {
			r.accept(commands.CreatePod, manifest("name: a, namespace: "+namespace, "Never", "x")+"  nodeSelector: {pool: none}\n")
		}
		r.controller.Stop()
		testbed.Must(t, os.CopyFS(older, os.DirFS(r.options.Dir.Store())))
		r.up()
		write("lost")
		r.controller.TakeSnapshot(t, 1)
		r.controller.Stop()
		aside := filepath.Join(t.TempDir(), "snapshot")
		testbed.Must(t, errors.Join(os.RemoveAll(r.options.Dir.Store()), os.Rename(older, r.options.Dir.Store()),
			os.Remove(r.options.Dir.Seen()), os.Rename(r.options.Dir.Snapshot(), aside)))
		r.up()
		write("kept")
		testbed.Eventually(t, "the log is as long again", func() bool { return r.logLength() >= 2 })
		testbed.Must(t, os.Rename(aside, r.options.Dir.Snapshot()))
		r.restart()
		if pods := decode[corev1.PodList](r, r.request(commands.ListPods, "")).Items; len(pods) != 1 || pods[0].Namespace != "kept" {
			t.Errorf("got %v", pods)
		}
	})
}

func TestASnapshotHidesNoLoss(t *testing.T) {
	r, _ := withASnapshot(t)
	r.controller.Stop()
	server := natstest.Start(r, r.options.Dir.Store())
	log, err := eventlog.Open(t.Context(), server.JS, 1)
	testbed.Must(t, err)
	testbed.Must(t, log.Purge(t.Context(), events.PodKey("default", "job-2"), math.MaxInt32))
	server.Stop()
	wantRefusal(t, r.options.Options, "is missing, and no archive has taken it")
}

func TestASnapshotIsTakenOnceItPays(t *testing.T) {
	r := start(t, forgetful, func(o *setup) { o.SnapshotAfter = 30 })
	for i := range 4 {
		r.runToItsEnd(job(fmt.Sprint("job-", i)))
	}
	testbed.Eventually(t, "there is a snapshot", func() bool {
		_, err := os.Stat(r.options.Dir.Snapshot())
		return err == nil
	})
}
