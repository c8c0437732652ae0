package controller_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestTheQueueForCellsIsBounded(t *testing.T) {
	r := start(t, func(o *setup) { o.Config.Limits.MaxCells, o.Config.Limits.MaxWaitingPods = 1, 2 })
	r.await(r.accept(commands.CreatePod, service("running")), commands.StageRunning)
	r.accept(commands.CreatePod, service("first"))
	r.accept(commands.CreatePod, service("second"))
	if refusal := r.refuse(commands.Unavailable, commands.CreatePod,
		service("third")); !strings.Contains(refusal.Message, "limits.maxWaitingPods") {
		t.Error(refusal.Message)
	}
	r.accept(commands.DeletePod, "name: second")
	r.accept(commands.CreatePod, service("third"))
}

func TestANearlyFullClusterEndsPodsAndTakesNone(t *testing.T) {
	var cluster *controllertest.Cluster
	r := start(t, func(o *setup) {
		cluster = controllertest.StartCluster(t, func(settings *server.Options) { settings.JetStreamMaxStore = 28 << 20 })
		o.Options = cluster.Options
	})
	web := r.accept(commands.CreatePod, service("web"))
	r.await(web, commands.StageRunning)
	const twoIndexes = "backoffLimitPerIndex: 0, completionMode: Indexed, completions: 2"
	r.accept(commands.ApplyJob, jobManifest("name: sweep", twoIndexes, ""))
	testbed.Eventually(t, "the Job has its first pod", func() bool { return len(eventsOf[events.PodCreated](r, "")) == 2 })
	js := cluster.JetStream()
	for range 5 {
		_, err := js.Publish(t.Context(), "cell.output.default.filler", make([]byte, 1<<20))
		testbed.Must(t, err)
	}
	testbed.Eventually(t, "new pods are refused", func() bool {
		refusal := r.send(commands.CreatePod, job("job"), commands.HeaderDryRun, "true").Error
		return refusal != nil && refusal.Code == commands.Unavailable && strings.Contains(refusal.Message, "MiB free")
	})
	// A Job plans its next pod and cannot create it, and can still be suspended.
	r.accept(commands.DeletePod, "name: "+eventsOf[events.PodCreated](r, "")[1].Pod.Name)
	r.awaitJob("sweep", "goes on", func(state commands.JobState) bool { return state.FailedIndexes == 1 })
	r.accept(commands.DeletePod, "name: web")
	r.await(web, commands.StageDeleted)
	r.accept(commands.ApplyJob, jobManifest("name: sweep", twoIndexes+", suspend: true", ""))
	testbed.Eventually(t, "the second pod is forestalled", func() bool { return len(eventsOf[events.Forestalled](r, "")) == 1 })
	testbed.Eventually(t, "the cell has ended", func() bool { return len(r.nodes()) == 0 })
}
