package gateway

import (
	"context"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/provider"
)

// fakeLogins is a cloud that has a login for every registry.
type fakeLogins struct{ provider.Cloud }

func (fakeLogins) Login(context.Context, string) (authn.Basic, bool, error) {
	return authn.Basic{Username: "AWS", Password: "token"}, true, nil
}

func TestWhoGetsTheCloudsLogin(t *testing.T) {
	cell, daemonSlot := events.Machine{ID: "n", Provider: "ec2"}, protocol.DaemonSlot(events.DaemonSetKey("default", "logs"))
	for name, c := range map[string]struct {
		machine        events.Machine
		slot, registry string
		want           bool
	}{
		"a cell's workload":              {cell, protocol.WorkloadSlot, "own.example", true},
		"a daemon pod on an idle cell":   {cell, daemonSlot, "own.example", true},
		"an idle cell, for its pool":     {cell, daemonSlot, "warm.example", true},
		"a registry that no image is in": {cell, protocol.WorkloadSlot, "other.example", false},
		"a host":                         {protocol.Host("n"), protocol.WorkloadSlot, "own.example", false},
		"a host, for a pool":             {protocol.Host("n"), daemonSlot, "warm.example", false},
	} {
		t.Run(name, func(t *testing.T) {
			claim := events.Claim{Namespace: "default", Pod: "p", UID: "u", Attempt: 1, Node: "n", Slot: c.slot}
			manifest := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: "own.example/app"}}}}
			cells := &Cells{Store: new(readmodel.NewStore()), Cloud: fakeLogins{}, WarmImages: []string{"warm.example/app"}}
			cells.Store.Nodes.Put(folded(node.Rules{}, events.NodeKey("n"),
				events.NodeRegistered{Machine: c.machine}, events.ReadinessChanged{Ready: corev1.ConditionTrue}, events.SlotClaimed{Claim: claim}))
			cells.Store.Pods.Put(folded(pod.Rules{}, protocol.PodOf(claim), events.PodCreated{Pod: manifest}, events.NodeChosen{Claim: claim}))

			found := make(chan bool, 1)
			from := &peer{logins: rate.NewLimiter(rate.Inf, 0)}
			testbed.Must(t, cells.login(agentrpc.Fetch{Claim: claim, Name: c.registry}, from, func(values reactor.Result, _ error) {
				found <- values.(workload.Values).Found
			}))
			if got := <-found; got != c.want {
				t.Errorf("it gets one: %v", got)
			}
		})
	}
}

func folded[S any](rules entity.Rules[S], key events.Key, facts ...events.Event) *entity.Fold[S] {
	fold := &entity.Fold[S]{Key: key}
	for _, fact := range facts {
		fold.State = rules.Evolve(fold.State, fact, events.Commit{})
	}
	return fold
}
