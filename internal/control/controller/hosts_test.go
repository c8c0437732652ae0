package controller_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// silentHost gives a controller whose host, box, holds the pod web and has fallen silent.
func silentHost(t *testing.T) *rig {
	r := start(t, func(o *setup) {
		health := &o.Config.Health
		health.Heartbeat.Duration, health.UnknownAfter.Duration, health.LostAfter.Duration = 200*time.Millisecond, time.Second, 2*time.Second
	})
	r.member("box")
	r.occupy("box")
	return r
}

// occupy gives a host's slot to the pod web.
func (r *rig) occupy(host string) {
	r.accept(commands.CreatePod, service("web")+"  nodeName: "+host+"\n")
	testbed.Eventually(r, "the pod has the host", func() bool {
		r.controller.Beat(host)
		return len(eventsOf[events.SlotClaimed](r, host)) > 0
	})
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
		remaining = r.down()
		return remaining.None()
	})
	if !slices.Equal(remaining.Unreached, []string{"box"}) {
		t.Errorf("the unreached hosts are %v", remaining.Unreached)
	}
}

func TestALostScrubIsSoonSentAgain(t *testing.T) {
	r := start(t)
	conn := r.newHost("box").runOf("only", false)
	scrubs, err := conn.SubscribeSync(agentrpc.Subject("box", agentrpc.ToAgent, "scrub"))
	testbed.Must(t, errors.Join(err, conn.Flush()))
	_, err = conn.Subscribe(agentrpc.Subject("box", agentrpc.ToAgent, "stop"), func(msg *nats.Msg) { agentrpc.Replier(msg)(nil, nil) })
	testbed.Must(t, errors.Join(err, conn.Flush()))
	r.occupy("box")
	r.accept(commands.DeletePod, "name: web")
	for _, within := range []time.Duration{testbed.Timeout, reactor.DefaultTimeout / 2} {
		_, err := scrubs.NextMsg(within)
		testbed.Must(t, err)
	}
}
