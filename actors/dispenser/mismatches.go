package dispenser

import (
	"cmp"
	"slices"

	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/provider"
)

// A mismatch is a new cell that a pod may not run on, although the catalog said that it could. The next cell would
// probably be no better, so that pod's class backs off. Other classes are not affected.
// A new cell that does suit the class ends the backoff.

// noteMismatch backs a class off if one of the idle cells that have just rejected it was new, and bought to suit it.
func (p *plan) noteMismatch(c *class, idle []*cell) {
	at := slices.IndexFunc(idle, func(next *cell) bool {
		return next.fresh && slices.ContainsFunc(c.options.Choices, func(choice provider.Choice) bool {
			place := arrival{shape: &next.node.Machine.Shape}.placeIn(choice)
			return place >= 0 && p.withinQuotas(c, p.usageAt(c, choice.Places[place]))
		})
	})
	if at < 0 || c.mismatches.last.ID == idle[at].node.Machine.Launch {
		return
	}
	rejected, s := idle[at], &c.mismatches
	objection := cmp.Or(c.need.Constraints.Rejects(rejected.node.Node), "costs more than the quota has left")
	why := "the new cell " + rejected.name() + " " + objection
	s.last = protocol.LaunchSummary{ID: rejected.node.Machine.Launch, Trouble: why}
	s.launches++
	pause := launchBackoff.Delay(s.launches, s.last.ID)
	if s.launches > bootsAtOnce {
		pause = bootBackoff.Delay(s.launches-bootsAtOnce, s.last.ID)
	}
	s.until = p.env.Now().Add(pause)
}

// sitsOut reports whether a class must neither order a cell nor count on another's.
func (p *plan) sitsOut(c *class) bool { return p.env.Now().Before(c.mismatches.until) }

// withMismatches delays a prospect by the class's own backoff.
func (p *plan) withMismatches(c *class, next prospect) prospect {
	switch {
	case p.sitsOut(c) && c.mismatches.until.After(next.openAt):
		next.openAt, next.backoff = c.mismatches.until, &c.mismatches
	case next.backoff == nil && c.mismatches.launches > 0:
		next.backoff = &c.mismatches
	}
	return next
}
