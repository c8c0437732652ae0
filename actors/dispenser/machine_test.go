package dispenser

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/kube/placement"
	"github.com/cellactor/cellactor/internal/provider"
)

// wantOnMachine plays a story on cells that share 4 CPUs and 4 GiB.
func wantOnMachine(t *testing.T, warm int, messages story, want ...string) {
	t.Helper()
	catalog := provider.Catalog{
		Provider: "test", SharesMachine: true, Types: []provider.InstanceType{{Name: "part", MilliCPU: 4000, MemoryBytes: 4 << 30}},
	}
	if diff := cmp.Diff(want, playOn(t, catalog, []Pool{{Count: warm}}, messages)); diff != "" {
		t.Error(diff)
	}
}

func idleCell(name string) protocol.NodeSummary {
	machine := events.Machine{ID: name, Provider: "test", Shape: events.Shape{InstanceType: "part"}}
	return protocol.NodeSummary{
		Machine: machine, Ready: corev1.ConditionTrue, Node: placement.Node{Name: name, Labels: placement.Labels(machine, "amd64")},
	}
}

func busyCell(name string) protocol.NodeSummary {
	cell := idleCell(name)
	cell.Slots = []protocol.Slot{{Name: protocol.WorkloadSlot, Holder: &events.Claim{}}}
	return cell
}

func ending(cell protocol.NodeSummary) protocol.NodeSummary {
	cell.Ending = &events.NodeEnding{Reason: protocol.EndSurplus}
	return cell
}

func terminated(name string) protocol.NodeSummary {
	cell := ending(idleCell(name))
	cell.Terminated = true
	return cell
}

func waitsForMemory(name, memory string) protocol.PodSummary {
	pod := waits(name, "0")
	pod.Pod.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse(memory)
	return pod
}

const (
	buy     = "buy 1 part"
	bHeld   = "b is MachineFull"
	bGoesOn = "b is WaitingForCell"
)

func TestRequestsStayWithinASharedMachine(t *testing.T) {
	x, y, b := idleCell("x"), idleCell("y"), waits("b", "2")
	busy, a := busyCell("x"), claims("a", "3", "x")
	for name, c := range map[string]struct {
		story story
		want  []string
	}{
		"two that just fit":             {story{waits("a", "2"), b}, []string{buy, buy}},
		"a cell is on order":            {story{waits("a", "2001m"), b}, []string{buy, bHeld}},
		"memory":                        {story{waitsForMemory("a", "3Gi"), waitsForMemory("b", "2Gi")}, []string{buy, bHeld}},
		"another resource":              {story{busy, claims("a", "4", "x"), waitsForMemory("b", "4Gi")}, []string{buy}},
		"no requests":                   {story{busy, claims("a", "5", "x"), waits("b", "0")}, []string{buy}},
		"an offer counts":               {story{x, y, waits("a", "3"), b}, []string{"a gets x", bHeld}},
		"an offer is not taken":         {story{x, waits("a", "3"), b, gone("a")}, []string{"a gets x", bHeld, "b gets x"}},
		"an offer no longer holds":      {story{x, waits("b", "3"), ending(x)}, []string{"b gets x", buy}},
		"a claim counts":                {story{x, claims("a", "3", "x"), y, b}, []string{bHeld}},
		"a granted claim counts once":   {story{busy, claims("a", "2", "x"), b}, []string{buy}},
		"an ending cell counts":         {story{busy, a, b, ending(busy)}, []string{bHeld}},
		"a cell is terminated":          {story{busy, a, b, terminated("x")}, []string{bHeld, bGoesOn, buy}},
		"the first to come goes first":  {story{busy, a, b, waits("c", "3"), terminated("x")}, []string{bHeld, "c is MachineFull", bGoesOn, buy}},
		"a host takes it":               {story{busy, a, b, hostWith("h", "2")}, []string{bHeld, "b gets h"}},
		"a host's pods do not count":    {story{hostWith("h", "3"), claims("a", "3", "h"), b}, []string{buy}},
		"it can never fit":              {story{waits("b", "5")}, []string{"b is NoInstanceType"}},
		"each cell has its daemon pods": {story{daemons("logs", "501m", nil), busy, claims("a", "1", "x"), b}, []string{bHeld}},
		"daemon pods that just fit":     {story{daemons("logs", "500m", nil), busy, claims("a", "1", "x"), b}, []string{buy}},
		"a set is deleted": {
			story{daemons("logs", "1", nil), busy, claims("a", "1", "x"), b, deleting("logs")}, []string{bHeld, bGoesOn, buy},
		},
		"daemon pods and no requests": {story{daemons("logs", "3", nil), busy, claims("a", "1", "x"), waits("b", "0")}, []string{buy}},
	} {
		t.Run(name, func(t *testing.T) { wantOnMachine(t, 0, c.story, c.want...) })
	}
}

func TestADaemonPodWithoutASetCountsUntilItIsGone(t *testing.T) {
	running := busyCell("x")
	running.Slots = append(running.Slots, protocol.Slot{
		Name:   protocol.DaemonSlot(events.DaemonSetKey("default", "logs")),
		Holder: &events.Claim{}, Footprint: placement.Footprint{MilliCPU: 2000},
	})
	wantOnMachine(t, 0, story{running, waits("b", "3"), busyCell("x")}, bHeld, bGoesOn, buy)
}

func TestWarmCellsGiveWayOnASharedMachine(t *testing.T) {
	// The first plan has bought the pool's cells, and all that follows the launch's end is of interest.
	logs, closed := daemons("logs", "1", nil), protocol.LaunchSummary{ID: "id-2"}
	t.Run("a pool fills only the room that is left", func(t *testing.T) {
		wantOnMachine(t, 5, story{logs}, "buy 4 part")
	})
	t.Run("a pod ends those in its way, and they stay away", func(t *testing.T) {
		messages := story{logs, idleCell("x"), idleCell("y"), closed, waits("b", "3"), terminated("x"), terminated("y")}
		wantOnMachine(t, 2, messages, "buy 2 part", bHeld, "end x as Surplus", "end y as Surplus", bGoesOn, buy)
	})
	t.Run("none is ended in vain", func(t *testing.T) {
		wantOnMachine(t, 1, story{logs, idleCell("x"), closed, busyCell("y"), claims("a", "1", "y"), waits("b", "2")}, buy, bHeld)
	})
}

func TestSmallPodsPassALargeOneOnlyForAWhile(t *testing.T) {
	job, b, c := claims("a", "1", "x"), waits("b", "4"), waits("c", "1")
	service := claims("a", "1", "x")
	service.Pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	for name, test := range map[string]struct {
		story story
		want  []string
	}{
		"at first": {story{job, b, pause(overtakenFor - time.Second), c}, []string{bHeld, buy}},
		"then no more": {
			story{job, b, pause(overtakenFor), c, terminated("x")}, []string{bHeld, "c is MachineFull", bGoesOn, buy},
		},
		"without requests, always":   {story{job, b, pause(overtakenFor), waits("c", "0")}, []string{bHeld, buy}},
		"if a service is in the way": {story{service, b, pause(overtakenFor), c}, []string{bHeld, buy}},
		"until the large one is gone": {
			story{job, b, pause(overtakenFor), c, gone("b")}, []string{bHeld, "c is MachineFull", "c is WaitingForCell", buy},
		},
	} {
		t.Run(name, func(t *testing.T) { wantOnMachine(t, 0, append(story{busyCell("x")}, test.story...), test.want...) })
	}
}

func TestRoomThatIsSavedChangesNoReasonWhileTheCellsAreAtTheirLimit(t *testing.T) {
	full := story{busyCell("x"), claims("a", "1", "x")}
	for i := range 9 {
		full = append(full, busyCell(fmt.Sprint(i)))
	}
	wantOnMachine(t, 0, append(full, waits("b", "4"), waits("c", "1"), pause(2*overtakenFor)), bHeld, "c is MaxCells")
}
