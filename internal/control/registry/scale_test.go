package registry

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// A change takes a node's daemon pods away, and its undoing brings them back.
type change struct {
	name     string
	do, undo func(*rig)
}

var (
	aHost, aCell = nodeName(2), nodeName(3)

	changes = []change{
		{"a host is relabelled", func(r *rig) { r.label(aHost, "other") }, func(r *rig) { r.label(aHost, monitored) }},
		{"a cell is relabelled", func(r *rig) { r.label(aCell, "other") }, func(r *rig) { r.label(aCell, monitored) }},
		{"a host leaves and joins", func(r *rig) { r.leave(aHost) }, func(r *rig) { r.join(aHost, true) }},
		{"a cell leaves and joins", func(r *rig) { r.leave(aCell) }, func(r *rig) { r.join(aCell, false) }},
	}
)

func (c change) thereAndBack(r *rig) {
	c.do(r)
	r.settle()
	c.undo(r)
	r.settle()
}

// withAWaitingPod keeps the dispenser from ignoring changes only because nobody waits.
func withAWaitingPod(tb testing.TB, nodes int) *rig {
	r := newRig(tb, nodes)
	r.wait("absent")
	return r
}

func TestOneNodesChangeSendsCommandsForThatNodeOnly(t *testing.T) {
	const nodes = 200
	r := withAWaitingPod(t, nodes)
	for _, c := range changes {
		for _, step := range []struct {
			take    func(*rig)
			command string
			ready   int32
		}{{c.do, "protocol.DeletePod", nodes - 1}, {c.undo, "protocol.CreateDaemonPod", nodes}} {
			clear(r.commands)
			step.take(r)
			r.settle()
			if diff := cmp.Diff(map[string]int{step.command: sets, "daemonset.counted": sets}, r.commands); diff != "" {
				t.Errorf("%s: %s", c.name, diff)
			}
			for key, set := range r.sets {
				if s := set.Status; s.DesiredNumberScheduled != step.ready || s.NumberReady != step.ready || s.NumberMisscheduled != 0 {
					t.Errorf("%s: %s has %+v, want %d ready", c.name, key, s, step.ready)
				}
			}
		}
	}
}

// Allocations show work that sends nothing, and need no clock.
func TestOneNodesChangeAllocatesNoMoreAmongMoreNodes(t *testing.T) {
	small, large := withAWaitingPod(t, 10), withAWaitingPod(t, 400)
	for _, c := range changes {
		allocations := func(r *rig) float64 { return testing.AllocsPerRun(5, func() { c.thereAndBack(r) }) }
		if few, many := allocations(small), allocations(large); many > 1.1*few {
			t.Errorf("%s: %.0f allocations among 10 nodes, and %.0f among 400", c.name, few, many)
		}
	}
}

func TestAWaitingPodGetsTheHostThatComesToMatchIt(t *testing.T) {
	r := newRig(t, 10)
	answers := r.wait("gpu")
	r.label(aHost, "other")
	if len(*answers) > 0 {
		t.Fatalf("no host matches, and the pod was told %v", *answers)
	}
	r.label(aHost, "gpu")
	offer := protocol.Offer{Node: aHost, Slot: protocol.WorkloadSlot, Host: true}
	if diff := cmp.Diff([]reactor.Result{protocol.SlotAnswer{Offer: offer}}, *answers); diff != "" {
		t.Error(diff)
	}
}

// An operation is a change and its undoing: ten pods deleted, and ten created.
func BenchmarkOneNodesChange(b *testing.B) {
	for _, nodes := range []int{50, 500, 5000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			r := withAWaitingPod(b, nodes)
			for _, c := range changes {
				b.Run(c.name, func(b *testing.B) {
					r.tb = b
					b.ReportAllocs()
					clear(r.commands)
					for b.Loop() {
						c.thereAndBack(r)
					}
					commands := 0
					for _, count := range r.commands {
						commands += count
					}
					b.ReportMetric(float64(commands)/float64(b.N), "commands/op")
				})
			}
		})
	}
}
