package podruntime_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// underParent gives the runtime a parent of its own, so that its limits hold up no other test.
func underParent(t *testing.T, ceiling, memoryBytes int64) func(*podruntime.Options) {
	testbed.NeedRoot(t)
	return func(o *podruntime.Options) {
		o.Parent = cgroup.Parent{Group: o.Cgroup, Ceiling: ceiling, MemoryBytes: memoryBytes}
		o.Cgroup = o.Cgroup.Child("cell")
		t.Cleanup(o.Parent.Release)
	}
}

func TestAPodThatForksStopsAtItsLimitAndSparesItsNeighbour(t *testing.T) {
	t.Parallel()
	s := newStreet(t, []string{"default", "configured", "neighbour"}, underParent(t, 400, 0))
	for _, pod := range []struct {
		slot, step, want string
		limit            int64
	}{
		{"default", "try spawn 101", "failed\nend\n", 0},
		{"configured", "try spawn 41", "failed\nend\n", 40},
		{"neighbour", "spawn 60", "spawned\nend\n", 0},
	} {
		b := s.benches[pod.slot]
		b.define(corev1.RestartPolicyNever, s.container("main", pod.step, "print end", "sleep 1h"))
		b.workload.Claim.Slot, b.workload.MaxProcesses = pod.slot, pod.limit
		b.start()
		b.awaitPrinted("main", pod.want)
	}
}

func TestPodsTogetherCannotTakeTheMemoryThatIsKept(t *testing.T) {
	t.Parallel()
	b := newBench(t, underParent(t, 0, 64<<20))
	b.run(corev1.RestartPolicyNever, b.container("main", "fill 128 /dev/null"))
	b.awaitSummary("Failed OOMKilled:137")
}
