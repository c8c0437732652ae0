package controller_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestAPanicInADispatchStepIsRestartedAndRecorded(t *testing.T) {
	var panicked atomic.Bool
	r := start(t, intercept(func(m protocol.Start) error {
		if m.Claim.Pod == "doomed" || (m.Claim.Pod == "unlucky" && !panicked.Swap(true)) {
			panic("injected")
		}
		return nil
	}))
	bystander := r.accept(commands.CreatePod, service("bystander"))
	before := r.await(bystander, commands.StageRunning)
	unlucky, doomed := r.accept(commands.CreatePod, job("unlucky")), r.accept(commands.CreatePod, service("doomed"))

	if pod := r.await(unlucky, commands.StageFinished); pod.Status.Phase != corev1.PodSucceeded {
		t.Errorf("after one panic the pod is %s: %s", pod.Status.Phase, pod.Status.Message)
	}
	failures, steps := eventsOf[events.DispatchFailed](r, "unlucky"), eventsOf[events.StepCompleted](r, "unlucky")
	if len(failures) != 1 || failures[0].Step != "start" || failures[0].Message != "panic: injected" || failures[0].RetryAt.IsZero() {
		t.Errorf("its history has the failures %+v", failures)
	}
	if cells := eventsOf[events.NodeChosen](r, "unlucky"); len(cells) != 1 || len(steps) != 2 {
		t.Errorf("it took %d cells and the steps %v, want one cell and each step once", len(cells), steps)
	}
	if pod := r.await(doomed, commands.StageFinished); pod.Status.Reason != "DispatchFailed" ||
		!strings.Contains(pod.Status.Message, "panic: injected") {
		t.Errorf("after three panics the pod has %s: %s", pod.Status.Reason, pod.Status.Message)
	}
	if after := r.await(bystander, commands.StageRunning); after.ResourceVersion != before.ResourceVersion {
		t.Errorf("the bystander went from commit %s to %s", before.ResourceVersion, after.ResourceVersion)
	}
}

// tamper appends to an entity's subject while no controller runs.
func (r *rig) tamper(key events.Key, commit func(prev uint64) events.Commit) {
	r.client.Close()
	r.controller.Stop()
	server := natstest.Start(r, r.options.Dir.Store())
	js, err := jetstream.New(server.Conn)
	testbed.Must(r, err)
	log, err := eventlog.Open(r.Context(), js, 1)
	testbed.Must(r, err)
	records, err := log.Load(r.Context(), key, 0)
	testbed.Must(r, err)
	prev := records[len(records)-1].Seq
	data, err := commit(prev).Encode()
	testbed.Must(r, err)
	_, err = log.Append(r.Context(), eventlog.Entry{Key: key, Prev: prev, Data: data})
	testbed.Must(r, err)
	server.Stop()
	r.up()
}

func TestAnEntityThatCannotBeReadIsQuarantinedAndTheOthersGoOn(t *testing.T) {
	for want, commit := range map[string]func(uint64) events.Commit{
		"does not know": func(prev uint64) events.Commit {
			return events.Commit{Format: 1, Prev: prev, Events: events.List{events.Unknown{JSON: []byte(`{"type":"FromTheFuture"}`)}}}
		},
		"has format 2":          func(prev uint64) events.Commit { return events.Commit{Format: 2, Prev: prev} },
		"the log does not have": func(prev uint64) events.Commit { return events.Commit{Format: 1, Prev: prev + 1000} },
		"cannot be applied": func(prev uint64) events.Commit {
			return events.Commit{Format: 1, Prev: prev, Events: events.List{events.PodCreated{}}}
		},
	} {
		t.Run(want, func(t *testing.T) {
			r := start(t)
			odd := r.accept(commands.CreatePod, job("odd"))
			r.await(odd, commands.StageFinished)
			r.tamper(events.PodKey("default", "odd"), commit)

			if pod := r.await(odd, commands.StageFinished); pod.Status.Reason != "Quarantined" || !strings.Contains(pod.Status.Message, want) {
				t.Errorf("the pod has %s: %s", pod.Status.Reason, pod.Status.Message)
			}
			r.refuse(commands.Internal, commands.DeletePod, "name: odd")
			r.await(r.accept(commands.CreatePod, job("other")), commands.StageFinished)
			if remaining := r.accept(commands.Down, "").Remaining; remaining.Quarantined != 1 {
				t.Errorf("%+v remain", remaining)
			}
			<-r.controller.Drained()
		})
	}
}

func TestAWarmCellIsTakenAndThePoolRefills(t *testing.T) {
	var pulls atomic.Int32
	r := start(t,
		func(o *setup) {
			o.Config.WarmPools = []config.WarmPool{{Count: 1, Images: []string{"app"}}}
		},
		intercept(func(protocol.Pull) error { pulls.Add(1); return nil }))
	testbed.Eventually(t, "the pool is warm", func() bool { return pulls.Load() == 1 })
	warm := r.nodes()[0].Name
	if pod := r.await(r.accept(commands.CreatePod, service("web")), commands.StageRunning); pod.Spec.NodeName != warm {
		t.Errorf("the pod runs on %s, not on the warm %s", pod.Spec.NodeName, warm)
	}
	testbed.Eventually(t, "the pool has refilled", func() bool { return pulls.Load() == 2 && len(r.nodes()) == 2 })
}

func TestAPoolOfAnUnknownTypeIsRefusedAtStart(t *testing.T) {
	r := start(t)
	r.controller.Stop()
	r.options.Config.WarmPools = []config.WarmPool{{InstanceType: "t3.small", Count: 1}}
	if _, err := controller.Start(t.Context(), r.options.Options); err == nil || !strings.Contains(err.Error(), "warmPools[0].instanceType") {
		t.Errorf("got %v", err)
	}
}
