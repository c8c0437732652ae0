package dispenser

import (
	"slices"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/provider"
)

// Why a pod waits, beyond the usual wait for its cell to boot.
const (
	reasonMaxCells       = "MaxCells"
	reasonMaxCost        = "MaxCostPerHour"
	reasonMachineFull    = "MachineFull"
	reasonLaunchFailing  = "LaunchFailing"
	reasonOverQuota      = "QuotaExceeded"
	reasonUnschedulable  = "Unschedulable"
	reasonNoInstanceType = "NoInstanceType"
)

// A plan shares out the inventory once. It works from the whole picture, so no missed or repeated message can
// leave a pod or a cell forgotten.
type plan struct {
	*dispenser
	// pools are in the order in which they were first needed.
	pools  []*cellPool
	byKind map[events.Shape]*cellPool
	// vacancies are the hosts with a free slot. It is nil until a pod asks.
	vacancies []*vacancy
	// wanted is what to order.
	wanted []*want

	// taken is what counts against the limits, and leaving the part of that which
	// is about to be freed.
	taken, leaving load
	// starved is what those pods need that a limit holds back. deferred is what those need that fit the limits and
	// wait out a backoff. A warm pool must not take that room, or its cell would be ended and bought again in turns.
	starved, deferred load
	// savedUp is kept from later pods for one that has waited long for money.
	savedUp money
	// machine is nil unless the cells share one.
	machine *machine
	// measuring says that some pod does not know yet which cells it could use.
	measuring bool
}

// A cellPool has the free cells of one kind, for the length of one plan.
type cellPool struct {
	// idle are ready and free, and coming are on their way.
	idle   []*cell
	coming []arrival
	// awaited says that a cloud has yet to answer an order. The pods that come
	// meanwhile share the next one, since a cloud takes few orders a second.
	awaited bool
}

type want struct {
	place provider.Place
	count int
}

// An arrival is a cell that is booting, or part of a launch that is open.
type arrival struct {
	shape   *events.Shape
	retryAt time.Time
	// cell is nil for part of a launch.
	cell *cell
}

func (a arrival) placeIn(choice provider.Choice) int {
	return slices.IndexFunc(choice.Places, func(place provider.Place) bool { return place.Shape == *a.shape })
}

// await takes the next of the cells that are on their way to one of a choice's places.
func (s *cellPool) await(choice provider.Choice) (arrival, bool) {
	next, found := takeFirst(&s.coming, func(a arrival) bool { return a.placeIn(choice) >= 0 })
	if next.cell != nil {
		next.cell.surplusSince = time.Time{}
	}
	return next, found
}

func (d *dispenser) plan() {
	p := plan{dispenser: d, byKind: map[events.Shape]*cellPool{}}
	p.takeInventory()
	p.measureMachine()
	// Each pod gets its first choice before any takes what is left of its others.
	for _, w := range slices.DeleteFunc(slices.Clone(d.queue.ordered), p.settle) {
		if !p.takeLeftover(w) {
			p.buy(w)
		}
	}
	p.clearMachine()
	p.makeRoom()
	for _, pool := range d.catalog.pools {
		p.fillPool(pool)
	}
	for _, wanted := range p.wanted {
		d.order(wanted.place, wanted.count)
	}
	p.retireSurplus()
	for _, c := range d.inventory.unused {
		c.fresh = false
	}
}

func (p *plan) poolOf(kind events.Shape) *cellPool {
	s := p.byKind[kind]
	if s == nil {
		s = &cellPool{idle: p.idleBuffers[kind][:0]}
		p.byKind[kind] = s
		p.pools = append(p.pools, s)
	}
	return s
}

func (p *plan) takeInventory() {
	p.taken, p.leaving = p.inventory.all, p.inventory.ending
	var s *cellPool
	for i, c := range p.inventory.unused {
		if i == 0 || c.kind != p.inventory.unused[i-1].kind {
			s = p.poolOf(c.kind.Value())
		}
		switch {
		case c.spokenFor:
		case c.retiring:
			p.leaving.add(1, c.cost)
		case c.booting() && p.draining:
			p.retire(c, protocol.EndSurplus, "the controller is going down")
		case c.booting():
			s.coming = append(s.coming, arrival{shape: &c.node.Machine.Shape, cell: c})
		case c.offerable():
			s.idle = append(s.idle, c)
		case c.standing.cordoned:
			p.retire(c, protocol.EndUnfit, "the cell is idle, and is cordoned")
		case c.refused || c.standing.unwell:
			p.retire(c, protocol.EndUnfit, "the cell is idle, and is unwell or has refused a pod")
		}
	}
	clear(p.idleBuffers)
	for kind, s := range p.byKind {
		p.idleBuffers[kind] = s.idle
	}
	for _, o := range p.inventory.orders {
		s := p.poolOf(provider.KindOf(o.launch.Shape))
		outstanding := p.inventory.outstanding(o)
		s.coming = append(s.coming, slices.Repeat([]arrival{{shape: &o.launch.Shape, retryAt: o.launch.RetryAt}}, outstanding)...)
		s.awaited = s.awaited || o.launch.Unanswered && p.catalog.Cloud
		p.taken.add(outstanding, o.cost)
	}
}

// settle gives a pod a host, a cell of its first choice or a warm one, and reports
// whether nothing more can be done for it. A pod that gets none holds up no other.
func (p *plan) settle(w *waiter) bool {
	switch {
	case w.deleting, w.pod.BackingOff && !w.asked:
		return true
	case w.options == nil:
		p.measuring = true
		return true
	case p.keepsHost(w), p.keepsCell(w):
		return true
	}
	p.queue.offer(w, "", "")
	switch {
	case p.takeHost(w):
	case p.machine.fits(w) && p.takeCell(w):
		p.machine.take(shareOf(w.footprint))
	case w.options.unfit != nil:
		p.explainUnschedulable(w)
	default:
		return !p.reserve(w)
	}
	return true
}

// takeCell finds a cell for a pod among those that exist or are on their way.
func (p *plan) takeCell(w *waiter) bool {
	o := w.options
	warm := func() bool {
		return slices.ContainsFunc(o.warm, func(kind events.Shape) bool { return p.takeIdle(w, kind) })
	}
	if o.unfit != nil {
		return warm()
	}
	return p.takeIdle(w, o.Choices[0].Kind) || warm() || p.takeComing(w, o.Choices[0])
}

// offeredCell gives the cell that a pod has been offered, or nil if there is none or the offer no longer holds.
func (d *dispenser) offeredCell(w *waiter) *cell {
	c := d.inventory.cells[w.offered.node]
	if c == nil || !c.offerable() || w.need.Constraints.Rejects(c.node.Node) != "" {
		return nil
	}
	return c
}

// keepsCell renews an offer that still holds.
func (d *dispenser) keepsCell(w *waiter) bool {
	c := d.offeredCell(w)
	if c != nil {
		d.offer(w, c)
	}
	return c != nil
}

// takeLeftover looks among the pod's other choices. That is how a pod finds a cell that was bought for it as a
// fallback, even after the dispenser has restarted.
func (p *plan) takeLeftover(w *waiter) bool {
	return slices.ContainsFunc(w.options.Choices[1:], func(choice provider.Choice) bool {
		return p.takeIdle(w, choice.Kind) || p.takeComing(w, choice)
	})
}

func (p *plan) takeIdle(w *waiter, kind events.Shape) bool {
	s := p.byKind[kind]
	if s == nil {
		return false
	}
	c, found := takeFirst(&s.idle, func(c *cell) bool { return w.need.Constraints.Rejects(c.node.Node) == "" })
	if found {
		p.offer(w, c)
	} else {
		p.noteMismatch(w, s.idle)
	}
	return found
}

// takeFirst removes the first wanted item. It is quick in the usual case, in which that is the very first.
func takeFirst[T any](items *[]T, wanted func(T) bool) (item T, found bool) {
	at := slices.IndexFunc(*items, wanted)
	if at < 0 {
		return item, false
	}
	item = (*items)[at]
	copy((*items)[1:at+1], (*items)[:at])
	*items = (*items)[1:]
	return item, true
}

func (d *dispenser) offer(w *waiter, c *cell) {
	c.surplusSince = time.Time{}
	d.queue.offer(w, c.name(), protocol.WorkloadSlot)
	offer := protocol.Offer{Node: c.name(), Slot: protocol.WorkloadSlot, Epoch: c.node.Slot(protocol.WorkloadSlot).Epoch}
	w.answer(protocol.SlotAnswer{Offer: offer})
}

func (p *plan) takeComing(w *waiter, choice provider.Choice) bool {
	s := p.byKind[choice.Kind]
	if s == nil || p.sitsOut(w) {
		return false
	}
	next, found := s.await(choice)
	if !found {
		return false
	}
	w.prospect = prospect{place: choice.Places[next.placeIn(choice)], openAt: next.retryAt, backoff: p.backoffAt(*next.shape)}
	if w.prospect.backoff == nil {
		w.prospect.backoff = p.backoffAt(w.options.Choices[0].Places[0].Shape)
	}
	w.prospect = p.withMismatches(w, w.prospect)
	w.explainProspect()
	return true
}

func (p *plan) buy(w *waiter) {
	w.prospect = p.withMismatches(w, p.prospectOf(w.options.Choices))
	cost := dollars(w.prospect.place.Cost)
	switch {
	case p.taken.cells >= p.config.MaxCells:
		p.starve(cost)
		w.explain(waiting(reasonMaxCells, "limits.maxCells is %d, and that many cells exist", p.config.MaxCells))
	case p.taken.cost+p.savedUp+cost > p.budget():
		p.starve(cost)
		p.saveUp(w, cost)
		w.explain(p.overBudget(w.prospect.place))
		if s := w.prospect.backoff; s != nil && p.env.Now().Before(s.until) {
			p.planAt(s.until) // The cheaper choice may be affordable.
		}
	default:
		if !p.want(w.prospect, 1) {
			p.deferred.add(1, cost)
		}
		w.explainProspect()
	}
}

// want orders cells, unless that has to wait.
func (p *plan) want(next prospect, count int) bool {
	if !next.openAt.IsZero() {
		p.planAt(next.openAt)
		return false
	}
	if p.poolOf(provider.KindOf(next.place.Shape)).awaited {
		return false
	}
	at := slices.IndexFunc(p.wanted, func(w *want) bool { return w.place == next.place })
	if at < 0 {
		at = len(p.wanted)
		p.wanted = append(p.wanted, &want{place: next.place})
	}
	p.wanted[at].count += count
	p.taken.add(count, dollars(next.place.Cost))
	return true
}

func (w *waiter) explainProspect() {
	switch s := w.prospect.backoff; {
	case s != nil && s.last.Class == fault.OverQuota:
		w.explain(waiting(reasonOverQuota, "%s", s.last.Trouble))
	case s != nil:
		w.explain(waiting(reasonLaunchFailing, "%s", s.last.Trouble))
	case w.pod.Waiting.Reason != "":
		w.explain(events.PodWaiting{Reason: protocol.ReasonWaitingForCell})
	}
}
