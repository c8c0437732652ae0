package dispenser

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider"
)

// The part of a plan that weighs waiting pods against idle cells, within the limits.

// linger is how long a cell that nobody needs is kept for a pod that may yet come.
const linger = 3 * time.Second

// overtakenFor is how long cheaper pods may pass one that waits for money.
const overtakenFor = 2 * time.Minute

func (p *plan) budget() money {
	if p.config.MaxCostPerHour == 0 {
		return math.MaxInt64
	}
	return dollars(p.config.MaxCostPerHour)
}

func (p *plan) overBudget(place provider.Place) events.PodWaiting {
	price := "costs " + dollars(place.Cost).String()
	if place.HourlyPrice == 0 {
		price = "has no known price and counts as " + dollars(place.Cost).String()
	}
	if dollars(place.Cost) > p.budget() {
		return waiting(reasonMaxCost, "the pod's %s %s an hour, and limits.maxCostPerHour is only %s", place.Shape.InstanceType, price, p.budget())
	}
	return waiting(reasonMaxCost, "the pod's %s %s an hour, and the other cells and earlier pods leave less than that of limits.maxCostPerHour, which is %s",
		place.Shape.InstanceType, price, p.budget())
}

// saveUp keeps a stream of small pods from holding a large one back for ever. It
// saves only what cells will give back, which those of services may never do.
func (p *plan) saveUp(w *waiter, cost money) {
	now := p.env.Now()
	w.heldSince = cmp.Or(w.heldSince, now)
	if due := w.heldSince.Add(overtakenFor); now.Before(due) {
		p.planAt(due)
	} else if p.savedUp == 0 && cost <= p.budget()-p.costOfServices() {
		p.savedUp = cost
	}
}

func (p *plan) costOfServices() (cost money) {
	for _, claim := range p.queue.claims {
		if c := p.stock.cells[claim.node]; c != nil && claim.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
			cost += c.cost
		}
	}
	return cost
}

// starve counts a pod that waits for room, unless no idle cell's end could pay for it.
func (p *plan) starve(cost money) {
	spoken := p.taken.cost - p.leaving.cost + p.starved.cost + cost
	for _, s := range p.shelves {
		for _, c := range s.idle {
			spoken -= c.cost
		}
	}
	if spoken <= p.budget() {
		p.starved.add(1, cost)
	}
}

// makeRoom retires idle cells, warm ones too, that keep a pod from getting one
// of another kind.
func (p *plan) makeRoom() {
	for _, s := range p.shelves {
		for ; p.starved.cells > 0 && len(s.idle) > 0; s.idle = s.idle[1:] {
			limit := "limits.maxCells"
			if p.taken.cost-p.leaving.cost+p.starved.cost > p.budget() {
				limit = "limits.maxCostPerHour"
			} else if min(p.taken.cells, p.config.MaxCells)-p.leaving.cells+p.starved.cells <= p.config.MaxCells {
				return
			}
			p.retire(s.idle[0], protocol.EndSurplus, "a waiting pod needs a cell of another type, and "+limit+" is reached")
			p.leaving.add(1, s.idle[0].cost)
		}
	}
}

// fillPool leaves on the shelf only the cells that the pool does not need.
func (p *plan) fillPool(pool pool) {
	s := p.shelf(pool.Kind)
	kept := min(pool.count, len(s.idle))
	for _, c := range s.idle[:kept] {
		c.surplusSince = time.Time{}
		p.pull(c, pool.images)
	}
	s.idle = s.idle[kept:]
	for ; kept < pool.count; kept++ {
		if _, found := s.await(pool.Choice); !found {
			break
		}
	}
	next := p.prospectOf([]provider.Choice{pool.Choice})
	short := min(pool.count-kept, p.config.MaxCells-p.taken.cells-p.deferred.cells)
	if each := dollars(next.place.Cost); each > 0 {
		short = int(min(money(short), (p.budget()-p.taken.cost-p.deferred.cost-max(p.starved.cost, p.savedUp))/each))
	}
	if short > 0 && !p.measuring {
		p.want(next, short)
	}
}

// unclaimed has the booting cells too, which may never boot and are paid for meanwhile.
func (s *shelf) unclaimed() []*cell {
	cells := slices.Clone(s.idle)
	for _, next := range s.coming {
		if next.cell != nil {
			cells = append(cells, next.cell)
		}
	}
	return cells
}

func (p *plan) retireSurplus() {
	if p.measuring {
		return
	}
	now := p.env.Now()
	for _, s := range p.shelves {
		for _, c := range s.unclaimed() {
			if c.surplusSince.IsZero() {
				c.surplusSince = now
			}
			if until := c.surplusSince.Add(linger); now.Before(until) && !p.draining {
				p.planAt(until)
			} else {
				p.retire(c, protocol.EndSurplus, "no pod and no warm pool needs the cell")
			}
		}
	}
}
