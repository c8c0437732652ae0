package healthcheck

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/engine/reactor/reactortest"
)

func TestWhenASilentNodeIsGivenUp(t *testing.T) {
	const never = 0
	cells := func(count int, timeout *int64) (nodes []protocol.NodeSummary) {
		for i := range count {
			slot := protocol.Slot{Name: protocol.WorkloadSlot, Holder: &events.Claim{}, TimeoutSeconds: timeout}
			nodes = append(nodes, protocol.NodeSummary{
				Machine: events.Machine{ID: fmt.Sprint("cell-", i)}, Ready: corev1.ConditionTrue, Slots: []protocol.Slot{slot},
			})
		}
		return nodes
	}
	released := cells(1, new(int64(20)))
	released[0].Machine, released[0].Slots[0].Released = protocol.Host("box"), true
	released[0].Slots[0].Holder = &events.Claim{Pod: "a"}
	for name, c := range map[string]struct {
		nodes []protocol.NodeSummary
		// unheard says that this controller has had no heartbeat at all.
		unheard bool
		want    time.Duration
	}{
		"a node is evicted only after its timeout":              {nodes: cells(1, nil), want: 10 * time.Second},
		"a pod may set its own timeout":                         {nodes: cells(1, new(int64(20))), want: 20 * time.Second},
		"a timeout of 0 is for ever":                            {nodes: cells(1, new(int64(0))), want: never},
		"a pod's timeout outlasts its release of a host's slot": {nodes: released, want: 20 * time.Second},
		"a node gets time to reconnect":                         {nodes: cells(1, nil), unheard: true, want: protocol.ReconnectGracePeriod},
		"a few silent nodes are no mass silence":                {nodes: cells(massSilence-1, nil), want: 10 * time.Second},
		"nobody is evicted in a mass silence":                   {nodes: cells(massSilence, nil), want: never},
	} {
		t.Run(name, func(t *testing.T) {
			var env reactortest.Env
			h := New(&env, Config{Heartbeat: time.Second, UnknownAfter: 5 * time.Second, LostAfter: 10 * time.Second})
			for _, node := range c.nodes {
				reactortest.Tell(h, node)
				if !c.unheard {
					reactortest.Tell(h, protocol.Heartbeat{Node: node.Machine.ID})
				}
			}
			if got := firstEviction(&env, h, c.nodes); got != c.want {
				t.Errorf("the first node is given up after %s, want %s", got, c.want)
			}
		})
	}
}

// firstEviction plays nodes that record each verdict. It gives 0 if none is given up within two minutes.
func firstEviction(env *reactortest.Env, h reactor.Reactor, nodes []protocol.NodeSummary) time.Duration {
	for elapsed := time.Second; elapsed < 2*time.Minute; elapsed += time.Second {
		env.Advance(time.Second)
		for sent := env.Take(); len(sent) > 0; sent = append(sent[1:], env.Take()...) {
			switch m := sent[0].Message.(type) {
			case protocol.SetReadiness:
				node := nodes[slices.IndexFunc(nodes, func(node protocol.NodeSummary) bool { return node.Machine.ID == m.Node })]
				node.Ready, node.Reason = m.Ready, m.Reason
				reactortest.Tell(h, node)
				sent[0].Reply(nil, nil)
			case protocol.EndNode, protocol.WriteOff:
				return elapsed
			}
		}
	}
	return 0
}
