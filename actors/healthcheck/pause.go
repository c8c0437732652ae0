package healthcheck

import (
	"maps"
	"slices"
	"time"
)

// While most nodes are silent, evictions are paused. Hosts can stay silent for
// good, so a pause must not hold up the rest of the fleet for as long.

// massSilence is the least number of silent nodes that, being over half of the
// fleet, points at the network rather than at the nodes.
const massSilence = 5

const (
	// outlasts is how far into a pause a node must be heard to be no part of it.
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
	if h.paused = paused; paused {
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

// widenPause is for an overdue node. Those that outlasted a pause may have a mass
// silence of their own.
func (h *healthcheck) widenPause(w *watch) {
	if !h.paused || !w.overdue || h.spares(w) {
		return
	}
	silent, nodes := 0, 0
	for _, other := range h.watches {
		if other.counted && !h.spares(other) {
			if nodes++; other.overdue {
				silent++
			}
		}
	}
	if isMass(silent, nodes) {
		h.pausedAt = h.env.Now()
	}
}

// longIdle reports whether a silent host has waited long for no verdict.
func (h *healthcheck) longIdle(w *watch) bool {
	if !w.silent || !w.node.Machine.IsHost() || h.deaf || h.env.Now().Sub(h.quietSince(w)) < dormantAfter {
		return false
	}
	slot, patience := h.leastPatient(w)
	return slot.Holder == nil || patience == 0
}

func (h *healthcheck) makeDormant(w *watch) {
	if !w.dormant {
		w.dormant = true
		h.recount(w)
		h.setOverdue(w, false)
	}
}
