package dispenser

import (
	"cmp"
	"slices"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

// The order in which waiting pods are served: first by namespace, then by priority, then by arrival.

// So that no pod starves, one of every seniorEvery places of a namespace goes to its oldest pod that has waited seniorAfter.
const (
	seniorEvery = 10
	seniorAfter = 5 * time.Minute
)

// A team is a namespace whose pods wait, or hold slots.
type team struct {
	name    string
	classes int
	held    map[*interest]bool
	record
	// charged is what the last plan has counted against each of its quotas, and saving says that this includes a pod that must wait.
	charged []events.Usage
	saving  bool
	// lackedRoom is the last plan in which one of its pods did.
	lackedRoom uint64
}

// A record is what a team has had. A plan works on a copy, in which a cell that is on its way counts as had.
type record struct {
	// lastServed is twice the number of its last offer, which leaves room between two for a newcomer.
	// Of teams that hold equally much, the one with the lowest goes first.
	lastServed uint64
	// sinceSenior counts its places since one went by seniority.
	sinceSenior int
}

func (r *record) note(number uint64, senior bool) {
	r.lastServed = 2 * number
	r.sinceSenior++
	if senior {
		r.sinceSenior = 0
	}
}

func (r *record) owesSenior() bool { return r.sinceSenior >= seniorEvery-1 }

func (q *queue) teamOf(namespace string) *team {
	t := q.teams[namespace]
	if t == nil {
		// A team that comes back goes ahead of the last one served, and behind those that have waited since before that.
		t = &team{name: namespace, held: map[*interest]bool{}, record: record{lastServed: max(2*q.offers, 1) - 1}}
		q.teams[namespace] = t
	}
	return t
}

func (q *queue) dropIfIdle(t *team) {
	if t.classes == 0 && len(t.held) == 0 {
		delete(q.teams, t.name)
	}
}

// priorities are the PriorityClasses, by name.
type priorities map[string]protocol.PriorityClassSummary

func (p priorities) update(class protocol.PriorityClassSummary) {
	p[class.Name] = class
	if class.Deleted {
		delete(p, class.Name)
	}
}

// byDefault is for a pod without a class. As in Kubernetes, the lowest of several defaults wins.
func (p priorities) byDefault() (value int32) {
	found := false
	for _, class := range p {
		if class.GlobalDefault && (!found || class.Value < value) {
			value, found = class.Value, true
		}
	}
	return value
}

// A contender is a team within one plan.
type contender struct {
	team *team
	record
	holds int
	// classes can still be served, the next first.
	classes []*class
	now     time.Time
}

// overdue says for how long a class's next pod should no longer have been passed. Room that is kept within
// a plan holds back only the later turns, so such a pod has the first.
func (t *contender) overdue(c *class) time.Duration {
	if passedAt := c.head().passedAt; !passedAt.IsZero() {
		return max(t.now.Sub(passedAt)-overtakenFor, 0)
	}
	return 0
}

// mayKeepRoom is for a pod that lacks room, and will have it once other pods end. It notes whether the first such
// pod of a team has been passed, and reports whether later pods must leave the room to it.
func (p *plan) mayKeepRoom(w *waiter) bool {
	c := w.class
	if c.team.lackedRoom != p.plans && w.passedAt.IsZero() {
		for other := range p.served {
			// Between alike pods, the fair shares alone decide.
			if other.team != c.team && (other.key.need != c.key.need || other.key.footprint != c.key.footprint) {
				w.passedAt = p.env.Now()
			}
		}
	}
	c.team.lackedRoom = p.plans
	return p.hasWaitedLong(w)
}

func compareContenders(a, b *contender) int {
	return cmp.Or(cmp.Compare(b.overdue(b.classes[0]), a.overdue(a.classes[0])),
		cmp.Compare(a.holds, b.holds), cmp.Compare(a.lastServed, b.lastServed), cmp.Compare(a.team.name, b.team.name))
}

func (t *contender) isSenior(c *class) bool {
	return t.owesSenior() && t.now.Sub(c.head().since) >= seniorAfter
}

func (t *contender) compare(a, b *class) int {
	if longer := cmp.Compare(t.overdue(b), t.overdue(a)); longer != 0 {
		return longer
	}
	byArrival := cmp.Compare(a.head().pod.Order, b.head().pod.Order)
	switch first, second := t.isSenior(a), t.isSenior(b); {
	case first && second:
		return byArrival
	case first:
		return -1
	case second:
		return 1
	}
	return cmp.Or(cmp.Compare(b.priority, a.priority), byArrival)
}

// reorder moves the first item to its place among the others, which are sorted.
func reorder[T any](items []T, compare func(a, b T) int) {
	first := items[0]
	at, _ := slices.BinarySearchFunc(items[1:], first, compare)
	copy(items, items[1:at+1])
	items[at] = first
}

// lineUp gives the teams that have pods in line, in the order of their turns.
func (p *plan) lineUp() (contenders []*contender) {
	p.queue.sweep()
	byTeam, byDefault := map[*team]*contender{}, p.priorities.byDefault()
	for _, c := range p.queue.classes {
		c.next, c.priority = 0, byDefault
		if named, known := p.priorities[c.key.priorityClass]; known {
			c.priority = named.Value
		}
		if !p.hasHead(c) {
			continue
		}
		t := byTeam[c.team]
		if t == nil {
			t = &contender{team: c.team, record: c.team.record, holds: len(c.team.held), now: p.env.Now()}
			byTeam[c.team], contenders = t, append(contenders, t)
			p.countQuotas(c.team)
		}
		t.classes = append(t.classes, c)
		p.addDemand(c, c.unserved())
	}
	for _, t := range contenders {
		slices.SortFunc(t.classes, t.compare)
	}
	slices.SortFunc(contenders, compareContenders)
	return contenders
}

// hasHead sets aside the next pods that a deletion covers, and reports whether another follows.
func (p *plan) hasHead(c *class) bool {
	for c.unserved() > 0 && p.dooms(c.head()) {
		c.head().moveTo(&p.queue.doomed)
	}
	return c.unserved() > 0
}

func (p *plan) addDemand(c *class, pods int) {
	if c.options.unfit != nil {
		return
	}
	if s := p.byKind[c.options.Choices[0].Kind]; s != nil {
		s.demand += pods
	}
}

// takeTurns serves one pod at a time, until every class is served or has to wait.
func (p *plan) takeTurns() {
	turns := p.queue.offers
	for contenders := p.lineUp(); len(contenders) > 0; {
		turns++
		t := contenders[0]
		p.takeTurn(t, turns)
		if len(t.classes) > 0 {
			reorder(contenders, compareContenders)
		} else {
			contenders = contenders[1:]
		}
	}
	for _, c := range p.queue.classes {
		p.tellRest(c)
	}
}

// takeTurn serves a team's next pod, or else takes its class out of this plan.
func (p *plan) takeTurn(t *contender, turn uint64) {
	c := t.classes[0]
	w, senior, unserved := c.head(), t.isSenior(c), c.unserved()
	why, served := p.serve(w)
	p.tell(w, why)
	if !served {
		c.notice.current = p.whyRest(c, why)
		p.addDemand(c, -unserved)
		t.classes = t.classes[1:]
		return
	}
	p.served[c] = true
	p.charge(w)
	if w.offered == nil {
		c.next++
	} else {
		p.queue.offers++
		t.team.note(p.queue.offers, senior)
	}
	more := p.hasHead(c)
	p.addDemand(c, c.unserved()-unserved)
	if more {
		reorder(t.classes, t.compare)
	} else {
		t.classes = t.classes[1:]
	}
	t.count(turn, senior)
}

// count notes a place that the team has been given or promised.
func (t *contender) count(turn uint64, senior bool) {
	owed := t.owesSenior()
	t.holds++
	t.note(turn, senior)
	if owed != t.owesSenior() {
		slices.SortFunc(t.classes, t.compare)
	}
}
