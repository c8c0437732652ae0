package dispenser

import (
	"maps"
	"slices"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
)

// Why a pod waits, beyond the usual wait for its cell to boot.
const (
	reasonMaxCells       = "MaxCells"
	reasonLaunchFailing  = "LaunchFailing"
	reasonNoInstanceType = "NoInstanceType"
)

// linger is how long a cell that nobody needs is kept for a pod that may yet come.
const linger = 3 * time.Second

// A plan shares out the stock once. It works from the whole picture, so no
// missed or repeated message can leave a pod or a cell forgotten.
type plan struct {
	*dispenser
	// By instance type: the cells that are ready and free, how many more are on
	// their way, and how many to order.
	idle   map[string][]*cell
	coming map[string]int
	wanted map[string]int
	// room is how many more cells the limit allows, and leaving how many places
	// are about to be freed.
	room, leaving int
	// starved counts the pods that wait for room, and deferred those that have
	// room and wait out a setback. A pool must not take that room, or its cell
	// would be ended and bought again in turns.
	starved, deferred int
}

func (d *dispenser) plan() {
	p := plan{dispenser: d, idle: map[string][]*cell{}, coming: map[string]int{}, wanted: map[string]int{}}
	p.takeStock()
	for _, w := range d.queue.ordered {
		if w.asked || !w.pod.BackingOff {
			p.serve(w)
		}
	}
	p.makeRoom()
	for _, t := range d.config.Catalog.Types {
		p.fillPool(t.Name)
		d.order(t.Name, p.wanted[t.Name])
	}
	p.retireSurplus()
}

func (p *plan) takeStock() {
	p.room, p.leaving = p.config.MaxCells-len(p.stock.cells), p.stock.ending
	for _, o := range p.stock.orders {
		p.coming[o.launch.Shape.InstanceType] += p.stock.outstanding(o)
		p.room -= p.stock.outstanding(o)
	}
	for _, c := range p.stock.unused {
		switch {
		case p.queue.spokenFor[c.name()] > 0:
		case c.retiring:
			p.leaving++
		case c.booting() && p.draining:
			p.retire(c, protocol.EndSurplus, "the controller is going down")
		case c.booting():
			p.coming[c.instanceType()]++
		case c.offerable():
			p.idle[c.instanceType()] = append(p.idle[c.instanceType()], c)
		case c.refused || unwell(c.node):
			p.retire(c, protocol.EndUnfit, "the cell is idle, and is unwell or has refused a pod")
		}
	}
}

// serve finds a pod its cell, now or in time. A pod that gets none holds up no other.
func (p *plan) serve(w *waiter) {
	if w.unfit != nil {
		w.explain(waiting(reasonNoInstanceType, "%v", w.unfit))
		return
	}
	c := p.stock.cells[w.offered]
	if c == nil || !c.offerable() {
		c = p.takeIdle(w)
	}
	if c != nil {
		p.queue.offer(w, c.name())
		w.answer(protocol.Offer{Node: c.name(), Slot: protocol.WorkloadSlot, Epoch: c.node.Epoch})
		return
	}
	p.queue.offer(w, "")

	best := w.types[0]
	setback := p.setbacks[best]
	switch {
	case p.coming[best] > 0:
		p.coming[best]--
	case p.room <= 0:
		p.starved++
		w.explain(waiting(reasonMaxCells, "limits.maxCells is %d, and that many cells exist", p.config.MaxCells))
		return
	case p.mayOrder(best):
		p.wanted[best]++
		p.room--
	default:
		p.deferred++
	}
	if setback != nil {
		w.explain(waiting(reasonLaunchFailing, "%s", setback.why))
	} else if w.pod.Waiting.Reason != "" {
		w.explain(events.PodWaiting{Reason: protocol.ReasonWaitingForCell})
	}
}

// takeIdle takes a cell of the type that would be bought, or else a warm one
// that fits.
func (p *plan) takeIdle(w *waiter) *cell {
	for i, t := range w.types {
		if cells := p.idle[t]; len(cells) > 0 {
			if warm, _ := p.pooled(t); i == 0 || warm > 0 {
				p.idle[t], cells[0].surplusSince = cells[1:], time.Time{}
				return cells[0]
			}
		}
	}
	return nil
}

// makeRoom retires idle cells, warm ones too, that keep a pod from getting one
// of another type.
func (p *plan) makeRoom() {
	for _, t := range slices.Sorted(maps.Keys(p.idle)) {
		for p.starved > p.leaving && len(p.idle[t]) > 0 {
			p.retire(p.idle[t][0], protocol.EndSurplus, "a waiting pod needs a cell of another type, and limits.maxCells is reached")
			p.idle[t] = p.idle[t][1:]
			p.leaving++
		}
	}
}

// fillPool leaves in idle only the cells that the pool does not need.
func (p *plan) fillPool(instanceType string) {
	size, images := p.pooled(instanceType)
	kept := min(size, len(p.idle[instanceType]))
	for _, c := range p.idle[instanceType][:kept] {
		c.surplusSince = time.Time{}
		p.pull(c, images)
	}
	p.idle[instanceType] = p.idle[instanceType][kept:]
	if short := min(size-kept-p.coming[instanceType], p.room-p.deferred); short > 0 && p.mayOrder(instanceType) {
		p.wanted[instanceType] += short
		p.room -= short
	}
}

func (p *plan) retireSurplus() {
	now := p.env.Now()
	for _, t := range slices.Sorted(maps.Keys(p.idle)) {
		for _, c := range p.idle[t] {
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
