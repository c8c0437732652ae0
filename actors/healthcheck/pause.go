package healthcheck

import (
	"maps"
	"slices"
	"time"
)

// While most nodes are silent, evictions are paused. Hosts can stay silent for
// good, so a pause must not hold up the other nodes for as long.

// massSilence is the least number of silent nodes that, being over half of all
// nodes, points at the network rather than at the nodes.
const massSilence = 5

const (
	// outlasts is how long after the start of a pause a node must still be heard for the pause not to cover it.
	outlasts = time.Minute
	// dormantAfter is the silence after which a host with nothing to write off stops counting.
	dormantAfter = 5 * time.Minute
)

func isMass(silent, nodes int) bool { return silent >= massSilence && 2*silent > nodes }

// setOverdue counts a node towards a pause well before it could be evicted, so
// that nodes which fell silent together are seen together.
func (h *healthcheck) setOverdue(w *watch, overdue bool) {
	switch {
	case overdue && !w.overdue:
		h.overdue++
	case !overdue && w.overdue:
		h.overdue--
	}
	w.overdue = overdue

	paused := isMass(h.overdue, h.booted)
	if paused == h.paused {
		return
	}
	h.paused = paused
	if paused {
		h.pausedAt = h.env.Now()
		h.env.Log().Warn("over half of the nodes are silent, so evictions are paused", "silent", h.overdue, "nodes", h.booted)
	} else {
		h.resumedAt = h.env.Now()
		h.env.Log().Info("evictions are resumed", "silent", h.overdue, "nodes", h.booted)
	}
	for _, name := range slices.Sorted(maps.Keys(h.watches)) {
		h.judge(h.watches[name])
	}
}

// spares reports whether a pause covers the node.
func (h *healthcheck) spares(w *watch) bool {
	return h.paused && w.heardAt.Before(h.pausedAt.Add(outlasts))
}

// widenPause restarts the pause if the nodes that it did not cover have now fallen silent together too.
func (h *healthcheck) widenPause(w *watch) {
	if !h.paused || !w.overdue || h.spares(w) {
		return
	}
	silent, nodes := 0, 0
	for _, other := range h.watches {
		if other.counted && !h.spares(other) {
			nodes++
			if other.overdue {
				silent++
			}
		}
	}
	if isMass(silent, nodes) {
		h.pausedAt = h.env.Now()
	}
}

// longIdle reports whether a host has been silent for long, and has no slot that will ever be written off.
func (h *healthcheck) longIdle(w *watch) bool {
	if !w.silent || !w.node.Machine.IsHost() || h.deaf || h.env.Now().Sub(h.quietSince(w)) < dormantAfter {
		return false
	}
	slot, timeout := h.firstToTimeOut(w)
	return slot.Holder == nil || timeout == 0
}

func (h *healthcheck) makeDormant(w *watch) {
	if !w.dormant {
		w.dormant = true
		h.recount(w)
		h.setOverdue(w, false)
	}
}
