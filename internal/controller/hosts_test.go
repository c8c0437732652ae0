package controller_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/controller"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/testbed"
)

// silentHost gives a controller whose host, box, holds the pod web and has fallen silent.
func silentHost(t *testing.T) *rig {
	r := start(t, func(o *controller.Options) {
		health := &o.Config.Health
		health.Heartbeat.Duration, health.UnknownAfter.Duration, health.LostAfter.Duration = 200*time.Millisecond, time.Second, 2*time.Second
	})
	r.member("box")
	r.accept(commands.CreatePod, service("web")+"  nodeName: box\n")
	testbed.Eventually(t, "the pod has the host", func() bool {
		r.controller.Beat("box")
		return len(eventsOf[events.SlotClaimed](r, "box")) > 0
	})
	return r
}

func TestADrainOfASilentHostEndsWhenItsPodsAreWrittenOff(t *testing.T) {
	r := silentHost(t)
	_, err := r.client.DrainNode(t.Context(), commands.Drain{Name: "box"}, client.WriteOptions{})
	testbed.Must(t, err)
	testbed.Eventually(t, "the node names no pod, which is what drain waits for", func() bool {
		node, err := r.client.Node(t.Context(), "box")
		testbed.Must(t, err)
		return node.Annotations["cellactor/pod"] == ""
	})
	writtenOff, cleared := eventsOf[events.SlotWrittenOff](r, "box"), eventsOf[events.SlotCleared](r, "box")
	if len(writtenOff) != 1 || len(cleared) != 0 {
		t.Errorf("the slot was written off %d times and cleared %d times", len(writtenOff), len(cleared))
	}
}

func TestDownNamesTheHostsThatItCouldNotReach(t *testing.T) {
	r := silentHost(t)
	r.member("idle")
	r.controller.Beat("idle")
	var remaining commands.Remaining
	testbed.Eventually(t, "nothing remains", func() bool {
		remaining = r.controller.Down(reactor.Origin{By: "test"})
		return remaining.None()
	})
	if !slices.Equal(remaining.Unreached, []string{"box"}) {
		t.Errorf("the unreached hosts are %v", remaining.Unreached)
	}
}
