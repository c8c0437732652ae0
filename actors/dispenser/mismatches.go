package dispenser

import (
	"slices"

	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/provider"
)

// A mismatch is a new cell that a pod may not run on, although the catalog said that it could. The next cell would
// probably be no better, so that pod backs off. Other pods are not affected.

// noteMismatch backs a pod off if one of the idle cells that have just rejected it was new, and bought to suit it.
func (p *plan) noteMismatch(w *waiter, idle []*cell) {
	at := slices.IndexFunc(idle, func(c *cell) bool {
		return c.fresh && slices.ContainsFunc(w.options.Choices, func(choice provider.Choice) bool {
			return arrival{shape: &c.node.Machine.Shape}.placeIn(choice) >= 0
		})
	})
	if at < 0 || w.mismatches.last.ID == idle[at].node.Machine.Launch {
		return
	}
	c, s := idle[at], &w.mismatches
	why := "the new cell " + c.name() + " " + w.need.Constraints.Rejects(c.node.Node)
	s.last = protocol.LaunchSummary{ID: c.node.Machine.Launch, Trouble: why}
	s.launches++
	pause := launchBackoff.Delay(s.launches, s.last.ID)
	if s.launches > bootsAtOnce {
		pause = bootBackoff.Delay(s.launches-bootsAtOnce, s.last.ID)
	}
	s.until = p.env.Now().Add(pause)
}

// sitsOut reports whether a pod must neither order a cell nor count on another's.
func (p *plan) sitsOut(w *waiter) bool { return p.env.Now().Before(w.mismatches.until) }

// withMismatches delays a prospect by the pod's own backoff.
func (p *plan) withMismatches(w *waiter, next prospect) prospect {
	switch {
	case p.sitsOut(w) && w.mismatches.until.After(next.openAt):
		next.openAt, next.backoff = w.mismatches.until, &w.mismatches
	case next.backoff == nil && w.mismatches.launches > 0:
		next.backoff = &w.mismatches
	}
	return next
}
