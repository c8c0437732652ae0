package dispenser

import (
	"slices"

	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider"
)

// A misfit is a new cell that a pod may not be on, though the catalog said that it
// could. The next would likely be no better, so it is a setback, for that pod alone.

// noteMisfit is for a pod that none of a shelf's idle cells has taken.
func (p *plan) noteMisfit(w *waiter, idle []*cell) {
	at := slices.IndexFunc(idle, func(c *cell) bool {
		return c.fresh && slices.ContainsFunc(w.options.Choices, func(choice provider.Choice) bool {
			return arrival{shape: &c.node.Machine.Shape}.placeIn(choice) >= 0
		})
	})
	if at < 0 || w.misfits.last.ID == idle[at].node.Machine.Launch {
		return
	}
	c, s := idle[at], &w.misfits
	s.last = protocol.LaunchSummary{ID: c.node.Machine.Launch, Trouble: "the new cell " + c.name() + " " + w.need.Constraints.Rejects(c.node.Node)}
	s.launches++
	pause := launchBackoff.Delay(s.launches, s.last.ID)
	if s.launches > bootsAtOnce {
		pause = bootBackoff.Delay(s.launches-bootsAtOnce, s.last.ID)
	}
	s.until = p.env.Now().Add(pause)
}

// sitsOut reports whether a pod must neither order a cell nor count on another's.
func (p *plan) sitsOut(w *waiter) bool { return p.env.Now().Before(w.misfits.until) }

// withMisfits holds a pod's own setback against a prospect.
func (p *plan) withMisfits(w *waiter, next prospect) prospect {
	switch {
	case p.sitsOut(w) && w.misfits.until.After(next.openAt):
		next.openAt, next.setback = w.misfits.until, &w.misfits
	case next.setback == nil && w.misfits.launches > 0:
		next.setback = &w.misfits
	}
	return next
}
