package podruntime_test

import (
	"context"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/agent/podruntime/network"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// A street observes one runtime for several pods, with a bench for each slot.
type street struct {
	*stage
	benches map[string]*bench
}

func newStreet(t *testing.T, slots []string, adjust func(*podruntime.Options)) *street {
	s := &street{benches: map[string]*bench{}}
	s.stage = newStage(t, adjust, func(o *podruntime.Options) { o.Observer = s })
	for _, slot := range slots {
		b := &bench{T: t, runtime: s.runtime, printedAtEnd: map[string]string{}}
		s.benches[slot] = b
		t.Cleanup(func() { testbed.Must(t, s.runtime.Remove(context.Background(), b.workload.Claim)) })
	}
	return s
}

func (s *street) Status(claim events.Claim, status workload.Status) {
	s.benches[claim.Slot].Status(claim, status)
}

func (s *street) Output(ctx context.Context, claim events.Claim, chunk output.Chunk) error {
	return s.benches[claim.Slot].Output(ctx, claim, chunk)
}

func (s *street) house(slot string, gpus int64) *bench {
	b := s.benches[slot]
	b.define(corev1.RestartPolicyNever, s.gpuUser("main", gpus, "sleep 1000"))
	b.workload.Claim.Slot = slot
	return b
}

func TestPodsNeverShareAGPU(t *testing.T) {
	t.Parallel()
	s := newStreet(t, []string{"a", "b", "c"}, withGPUs(t, 3))
	a, b, c := s.house("a", 2), s.house("b", 1), s.house("c", 2)
	a.start()
	b.start()
	a.awaitPrinted("main", "nvidia0 nvidia1 nvidiactl")
	b.awaitPrinted("main", "nvidia2 nvidiactl")
	if err := s.runtime.Start(t.Context(), c.workload); fault.ClassOf(err) != fault.Cell {
		t.Fatalf("a pod with no GPU left for it: %v", err)
	}
	testbed.Must(t, s.runtime.Remove(t.Context(), a.workload.Claim))
	c.start()
	c.awaitPrinted("main", "nvidia0 nvidia1 nvidiactl")
}

func TestADaemonPodHasNoPartInTheMachinesAddressOrItsLife(t *testing.T) {
	const daemonSlot = "daemon/default/logs"
	testbed.NeedRoot(t)
	testbed.NewOutside(t)
	s := newStreet(t, []string{daemonSlot, "workload"}, onSite)
	daemon, main := s.house(daemonSlot, 0), s.house("workload", 0)
	daemon.start()
	status := daemon.awaitSummary("Running running")
	if !network.Subnet.Contains(netip.MustParseAddr(status.PodIP)) || status.HostIP != testbed.HostAddress || s.runtime.Busy() {
		t.Errorf("the daemon pod is at %s on %s, and busy is %v", status.PodIP, status.HostIP, s.runtime.Busy())
	}
	alone := s.usage()
	main.start()
	if status := main.awaitSummary("Running running"); status.PodIP != ownAddress || !s.runtime.Busy() {
		t.Errorf("the workload is at %s, and busy is %v", status.PodIP, s.runtime.Busy())
	}
	if alone.MemoryBytes == 0 {
		t.Error("the node's usage leaves the daemon pod out")
	}
	for _, b := range s.benches {
		testbed.Must(t, s.runtime.Remove(t.Context(), b.workload.Claim))
	}
	if left := s.usage(); left.MemoryBytes != 0 {
		t.Errorf("a node with no pod uses %+v", left)
	}
}

func (s *street) usage() workload.Usage {
	usage, err := s.runtime.NodeUsage(s.Context())
	testbed.Must(s.T, err)
	return usage
}
