package dispenser

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/kube/placement"
)

// A host is a node that is the user's own. It counts against no limit.
type host struct {
	protocol.NodeSummary
	capacity placement.Footprint
	// overhead is what the daemon pods take, or will.
	overhead placement.Footprint
}

type hosts struct {
	byName map[string]*host
	// ordered has the smallest first, so that a small pod leaves a large host free.
	ordered []*host
}

func compareHosts(a, b *host) int {
	return cmp.Or(
		cmp.Compare(a.capacity.GPUs, b.capacity.GPUs), cmp.Compare(a.capacity.MilliCPU, b.capacity.MilliCPU),
		cmp.Compare(a.capacity.MemoryBytes, b.capacity.MemoryBytes), cmp.Compare(a.Node.Name, b.Node.Name))
}

func (hs *hosts) update(node protocol.NodeSummary, overhead placement.Footprint) {
	next := host{node, placement.Measure(node.Info.Capacity, nil), overhead}
	h := hs.byName[node.Machine.ID]
	if h != nil && node.Live() && compareHosts(h, &next) == 0 {
		*h = next
		return
	}
	if h != nil {
		at, _ := slices.BinarySearchFunc(hs.ordered, h, compareHosts)
		hs.ordered = slices.Delete(hs.ordered, at, at+1)
		delete(hs.byName, node.Machine.ID)
	}
	if node.Live() {
		at, _ := slices.BinarySearchFunc(hs.ordered, &next, compareHosts)
		hs.byName[node.Machine.ID] = &next
		hs.ordered = slices.Insert(hs.ordered, at, &next)
	}
}

// overheadOf adds up what daemon pods take of a node. For each set it counts the pod that the node has or the pod
// that it should have, whichever is larger. A pod whose set is gone counts too.
func (d *dispenser) overheadOf(node protocol.NodeSummary) (total placement.Footprint) {
	for _, slot := range node.Slots {
		if protocol.IsDaemonSlot(slot.Name) {
			total = total.Plus(slot.Footprint)
		}
	}
	for _, set := range d.daemons {
		if set.BelongsOn(node.Node) {
			total = total.Plus(set.Beyond(node.Slot(set.slot).Footprint))
		}
	}
	return total
}

func (d *dispenser) hostChanged(node protocol.NodeSummary) {
	name := node.Machine.ID
	before := d.snapshotOf(name)
	d.hosts.update(node, d.overheadOf(node))
	d.reconsider(name)
	d.recountObjections(before, d.snapshotOf(name))
	// Whether there is any host decides what a pod that fits nowhere is told.
	if slices.ContainsFunc(d.queue.ordered, func(w *waiter) bool { return w.offered.node == name || len(d.hosts.ordered) <= 1 }) {
		d.planSoon()
	}
}

// maxLeads is how many promising hosts a pod remembers. With more, the next plan searches all hosts.
const maxLeads = 8

// reconsider must follow whatever may give a host room. It spares the plans from
// searching all hosts again for the pods that found none.
func (d *dispenser) reconsider(node string) {
	h := d.hosts.byName[node]
	if h == nil || len(d.queue.ordered) == 0 {
		return
	}
	v := d.vacancyOf(h)
	if !v.open() {
		return
	}
	for _, w := range d.queue.ordered {
		if w.hostless && v.objection(w) == "" {
			if !slices.Contains(w.leads, node) {
				w.leads = append(w.leads, node)
			}
			w.hostless = len(w.leads) <= maxLeads
			d.planSoon()
		}
	}
}

// A vacancy is what one plan may still give out of a host.
type vacancy struct {
	*host
	// closed says why the host takes no pod at all, and is empty otherwise.
	closed string
	free   []string
	used   placement.Footprint
}

func (v *vacancy) open() bool { return v.closed == "" && len(v.free) > 0 }

// vacancyOf counts the slots that are held, and those that pods have been offered or have chosen.
func (d *dispenser) vacancyOf(h *host) *vacancy {
	return vacancyWith(h, d.queue.spokenFor[h.Node.Name])
}

func vacancyWith(h *host, spokenFor []interest) *vacancy {
	v := &vacancy{host: h, used: h.overhead}
	switch {
	case !ready(h.NodeSummary) || h.Quarantined:
		v.closed = "is not ready"
	case h.Cordoned || h.Resyncing:
		v.closed = "is cordoned"
	case h.Unscrubbed():
		v.closed = "has yet to be scrubbed"
	}
	taken := map[string]bool{}
	for _, slot := range h.Slots {
		if slot.Holder != nil && !protocol.IsDaemonSlot(slot.Name) {
			taken[slot.Name] = true
			v.used = v.used.Plus(slot.Footprint)
		}
	}
	for _, interest := range spokenFor {
		if !taken[interest.slot] {
			taken[interest.slot] = true
			v.used = v.used.Plus(placement.FootprintOf(interest.pod))
		}
	}
	slots := protocol.WorkloadSlots(h.Info.Slots)
	room := max(len(slots)-len(taken), 0)
	v.free = slices.DeleteFunc(slots, func(name string) bool { return taken[name] })[:room]
	return v
}

// objection says why the host cannot take a pod, in words that follow "the host". Lasting reasons come before passing ones.
func (v *vacancy) objection(w *waiter) string {
	architecture := v.Info.Architecture
	if w.need.Architecture != "" && architecture != "" && architecture != w.need.Architecture {
		return "is not of the architecture " + w.need.Architecture
	}
	if why := w.need.Constraints.Rejects(v.Node); why != "" {
		return why
	}
	if why := w.footprint.Lacks(v.capacity, placement.Footprint{}); why != "" && len(v.Info.Capacity) > 0 {
		return strings.TrimSuffix(why, "free") + "in all"
	}
	if v.closed == "" && len(v.free) == 0 {
		return "has no free slot"
	}
	return cmp.Or(v.closed, w.footprint.Lacks(v.capacity, v.used))
}

// keepsHost renews an offer that still holds, and else withdraws it.
func (p *plan) keepsHost(w *waiter) bool {
	h, slot := p.hosts.byName[w.offered.node], w.offered.slot
	if h == nil {
		return false
	}
	p.queue.offer(w, "", "")
	if v := p.vacancyOf(h); slices.Contains(v.free, slot) && v.objection(w) == "" {
		p.offerHost(w, h, slot)
		return true
	}
	p.recount(h)
	p.reconsider(h.Node.Name)
	return false
}

// recount updates the plan's vacancy of a host on which an offer has been made or withdrawn.
func (p *plan) recount(h *host) {
	if p.vacancies == nil {
		return
	}
	at, listed := slices.BinarySearchFunc(p.vacancies, h, func(v *vacancy, h *host) int { return compareHosts(v.host, h) })
	switch v := p.vacancyOf(h); {
	case listed && v.open():
		p.vacancies[at] = v
	case listed:
		p.vacancies = slices.Delete(p.vacancies, at, at+1)
	case v.open():
		p.vacancies = slices.Insert(p.vacancies, at, v)
	}
}

// takeHost offers the first host that fits. A host with a PreferNoSchedule taint comes last, but still before a cell.
func (p *plan) takeHost(w *waiter) bool {
	if w.onHosts != nil {
		return false
	}
	vacancies := p.vacanciesFor(w)
	fits := func(v *vacancy) bool { return v.objection(w) == "" }
	at := slices.IndexFunc(vacancies, func(v *vacancy) bool { return fits(v) && !w.need.Constraints.Shuns(v.Node) })
	if at < 0 {
		at = slices.IndexFunc(vacancies, fits)
	}
	w.hostless, w.leads = at < 0, nil
	if w.hostless {
		return false
	}
	v := vacancies[at]
	p.offerHost(w, v.host, v.free[0])
	p.recount(v.host)
	return true
}

// vacanciesFor gives the hosts that might have room for a pod, the smallest first.
func (p *plan) vacanciesFor(w *waiter) (vacancies []*vacancy) {
	if w.hostless {
		for _, name := range w.leads {
			if h := p.hosts.byName[name]; h != nil {
				vacancies = append(vacancies, p.vacancyOf(h))
			}
		}
		slices.SortFunc(vacancies, func(a, b *vacancy) int { return compareHosts(a.host, b.host) })
		return vacancies
	}
	if p.vacancies == nil {
		p.vacancies = []*vacancy{}
		for _, h := range p.hosts.ordered {
			if v := p.vacancyOf(h); v.open() {
				p.vacancies = append(p.vacancies, v)
			}
		}
	}
	return p.vacancies
}

func (p *plan) offerHost(w *waiter, h *host, slot string) {
	p.queue.offer(w, h.Node.Name, slot)
	offer := protocol.Offer{Node: h.Node.Name, Slot: slot, Epoch: h.Slot(slot).Epoch, Host: true}
	w.answer(protocol.SlotAnswer{Offer: offer})
}
