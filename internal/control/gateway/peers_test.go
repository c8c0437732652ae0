package gateway

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

func TestEachPodHasItsOwnAllowanceUntilItLeaves(t *testing.T) {
	c := &Cells{Store: new(readmodel.NewStore()), Heartbeat: time.Second}
	host := node.Rules{}.Evolve(node.State{}, events.NodeRegistered{Machine: protocol.Host("box")}, events.Commit{})
	place := func(name, slot string) events.Claim {
		claim := events.Claim{Namespace: "default", Pod: name, Attempt: 1, Node: "box", Slot: slot}
		s := pod.Rules{}.Evolve(pod.State{Pod: &corev1.Pod{}}, events.NodeChosen{Claim: claim}, events.Commit{})
		c.Store.Pods.Put(&entity.Fold[pod.State]{Key: protocol.PodOf(claim), State: s})
		host = node.Rules{}.Evolve(host, events.SlotClaimed{Claim: claim}, events.Commit{})
		return claim
	}
	noisy, quiet, from := place("noisy", "workload"), place("quiet", "workload-2"), c.peerOf("box")
	c.tenantOf(from, noisy).reports.ReserveN(time.Now(), reportBurst)
	c.tenantOf(from, events.Claim{Pod: "made-up", Node: "box"}).reports.ReserveN(time.Now(), reportBurst)
	if !c.tenantOf(from, quiet).reports.AllowN(time.Now(), reportBurst) || len(from.tenants) != 2 {
		t.Errorf("the quiet pod is held back, or %d are kept", len(from.tenants))
	}
	c.Follow(node.Rules{}.Evolve(host, events.SlotCleared{Slot: noisy.Slot}, events.Commit{}))
	if len(from.tenants) != 1 || from.tenants[0].claim != quiet {
		t.Errorf("these are kept: %v", from.tenants)
	}
	c.Follow(node.Rules{}.Evolve(host, events.HostRemoved{}, events.Commit{}))
	if len(c.peers) != 0 {
		t.Error("a deleted host is kept")
	}
}

func TestAHostCannotFillTheLogWithChanges(t *testing.T) {
	c := &Cells{Store: new(readmodel.NewStore()), Heartbeat: time.Second}
	var last protocol.Heartbeat
	for slots := 1; slots <= 100; slots++ {
		for range 2 {
			last = c.vet(protocol.Heartbeat{Info: events.NodeInfo{Slots: slots}}, c.peerOf("box"))
		}
	}
	if last.Info.Slots != infoBurst || last.Problem != "" {
		t.Errorf("the last heartbeat is %+v", last)
	}
}
