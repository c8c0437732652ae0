package dispenser

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/engine/reactor/reactortest"
	"github.com/cellactor/cellactor/internal/kube/placement"
	"github.com/cellactor/cellactor/internal/provider"
)

// A listener is a pod that fits nowhere, and keeps what it is told of the hosts.
type listener struct {
	reactortest.Env
	dispenser reactor.Reactor
	heard     []string
}

func listen(pod protocol.PodSummary, hosts ...protocol.NodeSummary) *listener {
	l := &listener{}
	l.dispenser = New(&l.Env, Config{Catalog: func() provider.Catalog { return provider.Catalog{} }, Admit: placement.Anywhere})
	for _, host := range hosts {
		reactortest.Tell(l.dispenser, host)
	}
	l.ask(pod)
	l.Advance(0)
	return l
}

func (l *listener) ask(pod protocol.PodSummary) {
	reactortest.Tell(l.dispenser, pod)
	question := protocol.AskForSlot{Pod: pod.Key, Attempt: pod.Wants}
	l.dispenser.Receive(reactor.Request{Message: question, Reply: func(answer reactor.Result, _ error) {
		pod.Waiting = answer.(protocol.SlotAnswer).Waiting
		l.heard = append(l.heard, pod.Waiting.Message[:strings.LastIndex(pod.Waiting.Message, "; ")])
		l.After(0, func() { l.ask(pod) })
	}})
}

func (l *listener) last() string { return l.heard[len(l.heard)-1] }

func busyHost(name string) protocol.NodeSummary {
	host := hostWith(name, "2")
	host.Slots = []protocol.Slot{{Name: protocol.WorkloadSlot, Holder: &events.Claim{}}}
	return host
}

func silentHost(name string) protocol.NodeSummary {
	host := busyHost(name)
	host.Ready = corev1.ConditionUnknown
	return host
}

func TestWhatAnUnschedulablePodIsTold(t *testing.T) {
	picky, expected := waits("a", "1"), protocol.NodeSummary{Machine: protocol.Host("x")}
	picky.Pod.Spec.NodeSelector = map[string]string{"rack": "a"}
	for want, l := range map[string]*listener{
		"the only host has no free slot":                                listen(waits("a", "1"), busyHost("x")),
		"the only host is not ready":                                    listen(waits("a", "1"), expected),
		"2 of 2 hosts have too little cpu in all":                       listen(waits("a", "64"), busyHost("x"), silentHost("y")),
		"1 of 3 hosts has no free slot; 2 of 3 hosts are not ready":     listen(waits("a", "1"), busyHost("x"), silentHost("y"), silentHost("z")),
		"2 of 2 hosts do not match the pod's node selector or affinity": listen(picky, busyHost("x"), busyHost("y")),
	} {
		if got := l.last(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheMessageFollowsTheHostsAtABoundedRate(t *testing.T) {
	other := busyHost("y")
	l := listen(waits("a", "1"), silentHost("x"), other)
	l.Advance(time.Hour)
	reactortest.Tell(l.dispenser, busyHost("x"))
	const want = "2 of 2 hosts have no free slot"
	l.Advance(time.Second)
	if fmt.Sprint(l.heard[1:]) != "["+want+"]" {
		t.Fatalf("it heard %q", l.heard)
	}
	for range 3600 {
		for _, host := range []protocol.NodeSummary{silentHost("x"), busyHost("x")} {
			reactortest.Tell(l.dispenser, host)
			l.Advance(time.Second / 2)
		}
	}
	l.Advance(retellBackoff.Cap)
	if len(l.heard) > 30 || l.last() != want {
		t.Errorf("after an hour of flapping it has heard %d messages, the last %q", len(l.heard), l.last())
	}
}
