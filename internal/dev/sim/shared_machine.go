package sim

import (
	"slices"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/provider"
)

// sharedMilliCPU is the size of the machine, in a run whose cells share one.
const sharedMilliCPU = 8000

func (w *world) shareMachine() {
	catalog := w.config.Dispenser.Catalog()
	catalog.SharesMachine = true
	w.config.Dispenser.Catalog = func() provider.Catalog { return catalog }
}

func (w *world) sharesMachine() bool { return w.config.Dispenser.Catalog().SharesMachine }

// requireWithinMachine holds the log to the machine's size whenever a cell takes a workload.
// It leaves daemon pods out, since a new set is never refused.
func (w *world) requireWithinMachine(event events.Event) {
	if _, claimed := event.(events.SlotClaimed); !claimed || !w.sharesMachine() {
		return
	}
	if slices.ContainsFunc(surprises, func(f Fault) bool { return w.reached[string(f)] > 0 }) {
		return
	}
	var requested int64
	for _, m := range w.cloud.existing() {
		requested += w.milliCPUOn(m)
	}
	w.require(requested <= sharedMilliCPU, "the pods on cells request %dm CPU of a machine that has %dm", requested, sharedMilliCPU)
}

// milliCPUOn gives what the workload of a cell requests.
func (w *world) milliCPUOn(m *machine) int64 {
	holder := w.oracle.nodes.latest[events.NodeKey(m.ID)].State.Summary().Slot(protocol.WorkloadSlot).Holder
	if holder == nil {
		return 0
	}
	return milliCPUOf(w.oracle.pods.latest[protocol.PodOf(*holder)].State.Pod)
}

// requireRoomOnMachine counts only the daemon pods that the dispenser knew of before the
// pod began to wait, since an offer outlasts later ones.
func (w *witness) requireRoomOnMachine(offered protocol.PodSummary, node protocol.NodeSummary) {
	requested := milliCPUOf(offered.Pod)
	if requested == 0 || node.Machine.IsHost() || !w.sharesMachine() {
		return
	}
	for key, other := range w.pods {
		on, known := w.nodes[other.Claim.Node]
		if !known || on.Machine.IsHost() || on.Terminated || w.heardAt[key] > w.waitsSince[offered.Key] && other.SharesNode() {
			continue
		}
		if holder := on.Slot(other.Claim.Slot).Holder; holder != nil && *holder == other.Claim {
			requested += milliCPUOf(other.Pod)
		}
	}
	w.require(requested <= sharedMilliCPU,
		"%s is offered %s, which brings the requests on the machine to %dm CPU", offered.Pod.UID, node.Machine.ID, requested)
}

// machineLacks reports whether a request has no room beside the pods that run for ever, with
// each set's pod on each of their cells and on one more.
func (w *world) machineLacks(milliCPU int64, serving []*machine) bool {
	requested := milliCPU + int64(len(serving)+1)*w.daemonsMilliCPU()
	for _, m := range serving {
		requested += w.milliCPUOn(m)
	}
	return w.sharesMachine() && requested > sharedMilliCPU
}

func (w *world) daemonsMilliCPU() (milliCPU int64) {
	for _, key := range w.oracle.sets.keys {
		if !w.oracle.sets.latest[key].State.Summary().Deleting {
			milliCPU += daemonMilliCPU
		}
	}
	return milliCPU
}

// waitsWithoutCause names a pod that waits for the machine though that has room. Earlier
// pods that wait for a cell keep theirs.
func (w *world) waitsWithoutCause(held []pod.State, serving []*machine, starved int) string {
	for _, s := range held {
		if starved == 0 && !w.machineLacks(milliCPUOf(s.Pod), serving) {
			return s.Pod.Name + " waits for the machine though it has room"
		}
	}
	return ""
}
