package daemonset

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/placement"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
)

// A keeper looks again only at the spots that a change touches: for a node, one
// in each set; for a pod, its own; and only for a set, all of them.
type keeper struct {
	env   reactor.Env
	admit placement.Admission

	nodes map[string]protocol.NodeSummary
	// sets are in the order in which they were heard of.
	sets  []*set
	byKey map[events.Key]*set
	// byPod has the spot of each pod that exists.
	byPod map[events.Key]*spot

	// stale are the spots to look at, once the messages that have arrived are in.
	stale     []*spot
	scheduled bool
	draining  bool
}

// NewKeeper makes the keeper of all sets.
func NewKeeper(env reactor.Env, admit placement.Admission) reactor.Reactor {
	return &keeper{env: env, admit: admit, nodes: map[string]protocol.NodeSummary{}, byKey: map[events.Key]*set{}, byPod: map[events.Key]*spot{}}
}

func (*keeper) Start() {}

func (k *keeper) Receive(request reactor.Request) {
	switch m := request.Message.(type) {
	case protocol.NodeSummary:
		k.nodeChanged(m)
	case protocol.PodSummary:
		k.podChanged(m)
	case protocol.DaemonSetSummary:
		k.setChanged(m)
	case protocol.Drain:
		if !k.draining {
			k.draining = true
			for _, s := range k.sets {
				k.touchAll(s)
			}
		}
	default:
		request.Reply(nil, fmt.Errorf("the keeper of daemon pods does not take %T", m))
	}
}

func (k *keeper) nodeChanged(node protocol.NodeSummary) {
	name := node.Machine.ID
	if k.nodes[name] = node; !node.Live() {
		delete(k.nodes, name)
	}
	for _, s := range k.sets {
		if s.wanted() || s.spots[name] != nil {
			k.touch(s.spotOn(name))
		}
	}
}

func (k *keeper) podChanged(pod protocol.PodSummary) {
	spot := k.byPod[pod.Key]
	switch {
	case pod.Daemon != nil:
		spot = k.setOf(events.DaemonSetKey(pod.Key.Namespace, pod.Daemon.Set)).spotOn(pod.Pod.Spec.NodeName)
		k.byPod[pod.Key] = spot
		spot.see(pod, k.env.Now())
	case spot != nil:
		delete(k.byPod, pod.Key)
		spot.pod = nil
	default:
		return
	}
	k.touch(spot)
}

func (k *keeper) setChanged(summary protocol.DaemonSetSummary) {
	s := k.setOf(summary.Key)
	before := s.DaemonSetSummary
	s.DaemonSetSummary = summary
	if before.Applied != summary.Applied && !summary.Quarantined {
		s.template = summary.Template()
		s.daemon = placement.DaemonOf(s.template, k.admit)
	}
	if before.Applied != summary.Applied || before.Deleting != summary.Deleting {
		k.touchAll(s)
	}
	k.reportSoon(s)
}

func (k *keeper) setOf(key events.Key) *set {
	if k.byKey[key] == nil {
		k.byKey[key] = &set{DaemonSetSummary: protocol.DaemonSetSummary{Key: key}, spots: map[string]*spot{}}
		k.sets = append(k.sets, k.byKey[key])
	}
	return k.byKey[key]
}

func (k *keeper) touchAll(s *set) {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(k.nodes)), slices.Sorted(maps.Keys(s.spots))) {
		k.touch(s.spotOn(name))
	}
}

func (k *keeper) touch(spot *spot) {
	if !spot.stale {
		spot.stale, k.stale = true, append(k.stale, spot)
	}
	if !k.scheduled {
		k.scheduled = true
		k.env.After(0, k.work)
	}
}

// work counts before it rolls, since the counts say how far it may.
func (k *keeper) work() {
	stale := k.stale
	k.stale, k.scheduled = nil, false
	for _, spot := range stale {
		spot.stale = false
		k.tend(spot)
		k.reportSoon(spot.set)
	}
	for _, s := range k.sets {
		k.roll(s)
	}
}
