package dispenser

import (
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

// How pods learn why they wait. Each new reason costs the pod a commit.

// A class of more than retoldAtOnce pods keeps a reason for pausePerPod for each further pod, so a
// reason that comes and goes cannot flood the log.
const (
	retoldAtOnce = 10
	pausePerPod  = 100 * time.Millisecond
)

// A notice is what the pods of a class are told that a plan does not get to.
type notice struct {
	// current is from the last plan that held the class back. posted is what the pods are told, at least until next.
	current, posted events.PodWaiting
	next            time.Time
	// untold are the pods that may have heard something else: they have just come or asked, or had their own turn.
	untold []*waiter
}

// explain tells a pod why it waits, if that is news. Only two reasons have messages whose changes are worth a commit.
func (w *waiter) explain(why events.PodWaiting) {
	has := w.pod.Waiting
	switch {
	case why.Reason == protocol.ReasonWaitingForCell && has.Reason == "":
	case why.Reason != has.Reason, why != has && (why.Reason == reasonUnschedulable || why.Reason == protocol.ReasonNamespaceQuota):
		w.answer(protocol.SlotAnswer{Waiting: why})
	}
}

// tell is for a pod that has had its own turn.
func (p *plan) tell(w *waiter, why events.PodWaiting) {
	if w.offered == nil {
		w.turn, w.prospect = p.plans, w.class.prospect
		w.explain(why)
	}
}

// whyRest gives the reason for the pods behind one that got nothing. If a quota holds back most of them, a share
// that has just come back does not change it.
func (p *plan) whyRest(c *class, first events.PodWaiting) events.PodWaiting {
	room := p.roomInQuotas(c)
	if first.Reason == protocol.ReasonNamespaceQuota || room == 0 || 2*room >= c.unserved() {
		return first
	}
	return p.overQuota(c, room)
}

// tellRest walks a class only when its reason has changed.
func (p *plan) tellRest(c *class) {
	n, now := &c.notice, p.env.Now()
	untold := n.untold
	switch {
	case c.unserved() == 0 || n.current == n.posted:
	case now.Before(n.next):
		p.planAt(n.next)
	default:
		n.posted, untold = n.current, c.waiting
		n.next = now.Add(min(time.Duration(c.unserved()-retoldAtOnce)*pausePerPod, retellBackoff.Cap))
	}
	for _, w := range untold {
		if w.line == &c.waiting && w.turn != p.plans {
			w.explain(n.posted)
		}
	}
	// The next plan may not get as far as this one.
	clear(n.untold)
	n.untold = append(n.untold[:0], c.waiting[:min(c.next+1, len(c.waiting))]...)
}

func (next prospect) explanation() events.PodWaiting {
	switch s := next.backoff; {
	case s != nil && s.last.Class == fault.OverQuota:
		return waiting(reasonOverQuota, "%s", s.last.Trouble)
	case s != nil:
		return waiting(reasonLaunchFailing, "%s", s.last.Trouble)
	}
	return events.PodWaiting{Reason: protocol.ReasonWaitingForCell}
}

func (d *dispenser) outlookOf(pod events.Key) (outlook commands.Outlook) {
	w := d.queue.waiters[pod]
	if w == nil || w.class == nil {
		return outlook
	}
	next := w.prospect
	if w.line == &w.class.waiting && w.turn != d.plans {
		next = w.class.prospect
	}
	if next.place.Shape.Zone != "" {
		outlook.Cell = &commands.Quote{Shape: next.place.Shape, HourlyPrice: next.place.HourlyPrice}
	}
	if s := next.backoff; s != nil {
		outlook.Error, outlook.Tries, outlook.NextTry = s.last.Trouble, s.launches+max(s.last.Tries-1, 0), next.openAt
	}
	return outlook
}
