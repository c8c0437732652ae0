package sim

import (
	"cmp"
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/kube/annotation"
	"github.com/cellactor/cellactor/internal/kube/placement"
)

const (
	// settleWithin has room for long jobs that queue for one cell.
	settleWithin = 3 * time.Hour
	// quietFor outlasts every deadline and backoff of a simulated controller.
	quietFor = 6 * time.Minute
)

// settle waits until nothing is left to do, and then sees that nothing is done.
func (w *world) settle() {
	for deadline := w.now.Add(settleWithin); w.unsettled() != ""; w.advance(10 * time.Second) {
		w.require(w.now.Before(deadline), "%s after the faults stopped, %s", settleWithin, w.unsettled())
	}
	length := w.oracle.length()
	w.advance(quietFor)
	w.require(w.oracle.length() == length, "the log keeps growing after everything has settled")
}

// empty ends what is left with a down, which a crash may interrupt.
func (w *world) empty() {
	w.config.Dispenser.Pools, w.goingDown = nil, true
	w.controllers[0].registry.StayDown()
	w.goDown()
	if w.oneIn(4) {
		w.after(w.between(latency, time.Second), func() { w.controllers[0].crash("during the down") })
	}
	if w.kube != nil {
		for _, name := range w.kube.names {
			w.kube.delete(name, 30)
		}
	}
	w.advance(time.Second + maxDelay)
	w.settle()
	w.require(len(w.cloud.existing()) == 0, "a machine is left over")
	err := w.oracle.auditor.Close()
	w.require(err == nil, "audit verify says: %v", err)
}

// unsettled names the first thing that is not yet as it should stay.
func (w *world) unsettled() string {
	switch {
	case w.commands > 0:
		return "a user has no answer"
	case w.oracle.paused():
		return "the controller is paused"
	case len(w.oracle.deletions) > 0:
		return w.oracle.deletions[0].key.String() + " has not finished deleting"
	case w.kube != nil && w.kube.unsettled() != "":
		return w.kube.unsettled()
	}
	problem := cmp.Or(w.unsettledHosts(), w.unsettledInstances(), w.unsettledJobs(), w.oracle.unpublished(), w.oracle.unsettledQuotas())
	if problem != "" {
		return problem
	}
	var serving []*machine
	var held []pod.State
	cells, starved, cheapestHeld := w.cloud.existing(), 0, math.Inf(1)
	for _, key := range w.oracle.pods.keys {
		switch s := w.oracle.pods.latest[key].State; {
		case len(s.Attempt.Sessions) > 0:
			return fmt.Sprintf("%s has a session whose end is not recorded", key)
		case s.Exists() && s.Pod.Annotations[annotation.LeaseKey] != "":
			return fmt.Sprintf("%s has outlived its client", key)
		case !s.Exists() || s.Stage() == commands.StageFinished && (s.Owner == nil || s.Counted) && w.config.Pod.KeepFinished == 0:
		case w.serves(s):
			if m := w.cloud.byID[s.Attempt.Claim.Node]; !m.IsHost() && !s.SharesNode() {
				serving = append(serving, m)
			}
		case s.Stage() == commands.StageWaiting && s.Waiting.Reason == protocol.ReasonWaitingForInput:
			if !w.awaitsInput(s.Pod) {
				return fmt.Sprintf("%s waits though its inputs are there", key)
			}
		case s.Stage() == commands.StageWaiting && w.roomOnHost(s.Pod):
			return fmt.Sprintf("%s waits though a host has room", key)
		case s.Stage() == commands.StageWaiting && s.Waiting.Reason == "Unschedulable" && len(s.Pod.Spec.NodeSelector) > 0:
		case s.Stage() == commands.StageWaiting && s.Waiting.Reason == protocol.ReasonNamespaceQuota && w.oracle.waitsBehindAlike(s):
		case s.Stage() == commands.StageWaiting && s.Waiting.Reason == "MaxCells":
			starved++
			cheapestHeld = min(cheapestHeld, w.priceOf(s))
		case s.Stage() == commands.StageWaiting && s.Waiting.Reason == "MaxCostPerHour":
			cheapestHeld = min(cheapestHeld, w.priceOf(s))
		case s.Stage() == commands.StageWaiting && s.Waiting.Reason == "MachineFull":
			held = append(held, s)
		default:
			return fmt.Sprintf("%s is %s and %s", key, s.Phase(), s.Stage())
		}
	}
	limit, warm := w.config.Dispenser.MaxCells, 0
	for _, pool := range w.config.Dispenser.Pools {
		warm += pool.Count
	}
	roomForPools := !w.machineLacks(int64(warm-1)*w.daemonsMilliCPU(), serving)
	// Two controllers may both have filled the last place, so the limit is not exact.
	switch idle, budget := len(cells)-len(serving), w.config.Dispenser.MaxCostPerHour; {
	case budget == 0 && starved > 0 && (len(serving) < limit || idle > 0):
		return "a pod waits for a cell though there is room"
	case len(serving) < limit && costOf(serving)+cheapestHeld < budget:
		return "a pod waits for a cell though there is money"
	case idle > warm || roomForPools && idle < min(warm, limit-len(serving)) &&
		(budget == 0 || cheapestHeld > budget && costOf(cells)+w.priceOfWarmCell() < budget):
		return fmt.Sprintf("%d machines run no pod, and the warm pools hold %d", idle, warm)
	}
	return cmp.Or(w.waitsWithoutCause(held, serving, starved), w.unsettledRecords(cells))
}

func (w *world) priceOfWarmCell() float64 {
	choice, err := w.config.Dispenser.Catalog().Warm(w.config.Dispenser.Pools[0].InstanceType)
	w.require(err == nil, "%v", err)
	return choice.Places[0].HourlyPrice
}

func (w *world) priceOf(s pod.State) float64 {
	catalog := w.config.Dispenser.Catalog()
	for _, key := range w.oracle.sets.keys {
		if set := w.oracle.sets.latest[key].State.Summary(); !set.Deleting {
			catalog.Daemons = append(catalog.Daemons, placement.DaemonOf(set.Template(), placement.Anywhere))
		}
	}
	fit, err := catalog.Fit(catalog.NeedOf(s.Pod))
	w.require(err == nil, "%v", err)
	return fit.Choices[0].Places[0].HourlyPrice
}

// serves reports whether a pod that runs for ever really does, from its
// latest manifest, is known to, and may stay where it is.
func (w *world) serves(s pod.State) bool {
	if s.Stage() != commands.StageRunning || s.Phase() != corev1.PodRunning || len(s.Pod.Spec.Containers[0].Command) > 0 {
		return false
	}
	claim := s.Attempt.Claim
	c, node := w.cloud.byID[claim.Node].containerOf(claim), w.oracle.nodes.latest[events.NodeKey(claim.Node)].State
	// Where a daemon's pod may stay is for its set to say.
	unwanted := !s.SharesNode() && (node.Cordon != nil && node.Cordon.Drain || expels(node.Summary().Node, s.Pod.Spec, false))
	return c != nil && c.running() && w.hasManifest(c, s.Pod) && !unwanted
}

func (w *world) unsettledRecords(cells []*machine) string {
	for _, m := range cells {
		if node := w.oracle.history[m.ID]; node == nil || !node.ready && !node.stopped || node.ending || m.stopped {
			return m.ID + " is not a ready node"
		}
		if problem := w.unsettledPower(m); problem != "" {
			return problem
		}
	}
	for _, key := range w.oracle.nodes.keys {
		s := w.oracle.nodes.latest[key].State
		if !s.Machine.IsHost() && w.cloud.byID[key.Name].terminated && (!s.Terminated || len(s.Holders()) > 0) {
			return key.String() + " has outlived its machine"
		}
	}
	for _, key := range w.oracle.launches.keys {
		if w.oracle.launches.latest[key].State.Summary().Open {
			return key.String() + " is open"
		}
	}
	for _, key := range w.oracle.sets.keys {
		if problem := w.unsettledSet(w.oracle.sets.latest[key].State); problem != "" {
			return problem
		}
	}
	c := w.controllers[0]
	return cmp.Or(w.unerased(), behind(c, w.oracle.sets), behind(c, w.oracle.pods), behind(c, w.oracle.nodes),
		behind(c, w.oracle.launches), behind(c, w.oracle.values), behind(c, w.oracle.jobs), behind(c, w.oracle.cronJobs))
}

func behind[S any](c *controller, truth *replay[S]) string {
	for _, key := range truth.keys {
		if c.seen[key] != truth.latest[key].Seq {
			return "the controller's memory is behind the log for " + key.String()
		}
	}
	return ""
}
