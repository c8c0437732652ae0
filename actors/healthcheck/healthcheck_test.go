package healthcheck

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor/reactortest"
)

// A controller that catches up with another hears of a pod's second attempt, and
// never that the first has ended.
func TestAnAttemptThatWasSkippedIsForgotten(t *testing.T) {
	var env reactortest.Env
	h := New(&env, Config{Heartbeat: time.Second, UnknownAfter: time.Minute, LostAfter: time.Minute})
	reactortest.Tell(h, protocol.NodeSummary{Machine: protocol.Host("box"), Ready: corev1.ConditionTrue})
	dispatch := func(pod, node string) events.Claim {
		claim := events.Claim{Namespace: "default", Pod: pod, Node: node}
		reactortest.Tell(h, protocol.PodSummary{Key: protocol.PodOf(claim), Claim: claim, Dispatched: true})
		return claim
	}
	dispatch("moved", "box")
	lost := []events.Claim{dispatch("a", "box"), dispatch("b", "box")}
	dispatch("moved", "elsewhere")

	reactortest.Tell(h, protocol.Heartbeat{Node: "box"})
	var missing []events.Claim
	for sent := env.Take(); len(sent) > 0; sent = append(sent[1:], env.Take()...) {
		switch m := sent[0].Message.(type) {
		case protocol.Inspect:
			sent[0].Reply(protocol.AgentAnswer{}, nil)
		case protocol.Missing:
			missing = append(missing, m.Claim)
		}
	}
	if !slices.Equal(missing, lost) {
		t.Errorf("missing are %v, want %v", missing, lost)
	}
}
