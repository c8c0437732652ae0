package dispenser

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

// What a pod is told that fits no host and no new cell.

// Each new message costs a commit, so the pause between the messages to one pod grows.
var retellBackoff = backoff.Policy{First: time.Second, Cap: 5 * time.Minute}

// An explanation keeps the message of an unschedulable pod up to date.
type explanation struct {
	// objections counts the hosts by the reason why each cannot take the pod. It is nil until it is needed. From then
	// on, a change of one host updates only that host's count.
	objections map[string]int
	// current says that the pod has recorded the message that follows from objections.
	current bool
	count   int
	next    time.Time
}

func (t *explanation) forget() { t.objections, t.current = nil, false }

func (t *explanation) add(objection string, hosts int) {
	t.objections[objection] += hosts
	if t.objections[objection] == 0 {
		delete(t.objections, objection)
	}
}

// objectionTo leaves offers out, so that it changes only when the host does. It is
// empty for a host that does not exist.
func (v *vacancy) objectionTo(w *waiter) string {
	if v == nil {
		return ""
	}
	return cmp.Or(v.objection(w), "has been offered to other pods")
}

// snapshotOf copies a host's vacancy, without offers. It gives nil if there is no such host, or no pod waits.
func (d *dispenser) snapshotOf(name string) *vacancy {
	h := d.hosts.byName[name]
	if h == nil || len(d.queue.ordered) == 0 {
		return nil
	}
	return vacancyWith(new(*h), nil)
}

func (d *dispenser) recountObjections(before, after *vacancy) {
	now := d.env.Now()
	for _, w := range d.queue.ordered {
		if w.told.objections == nil {
			continue
		}
		was, is := before.objectionTo(w), after.objectionTo(w)
		if was == is {
			continue
		}
		if was != "" {
			w.told.add(was, -1)
		}
		if is != "" {
			w.told.add(is, 1)
		}
		w.told.current = false
		if now.Before(w.told.next) {
			d.planAt(w.told.next)
		} else {
			d.planSoon()
		}
	}
}

func (p *plan) explainUnschedulable(w *waiter) {
	now, told := p.env.Now(), w.pod.Waiting.Reason == reasonUnschedulable
	switch {
	case w.reply == nil, told && w.told.current:
		return
	case told && now.Before(w.told.next):
		p.planAt(w.told.next)
		return
	}
	switch why := p.unschedulable(w); {
	case why.Reason != reasonUnschedulable:
		w.explain(why)
	case why == w.pod.Waiting:
		w.told.current = true
	default: // The answer may be lost, so it is not current until a later plan finds it so.
		w.told.count++
		w.told.current, w.told.next = false, now.Add(retellBackoff.Delay(w.told.count, w.pod.Key.Name))
		w.answer(protocol.SlotAnswer{Waiting: why})
	}
}

// unschedulable says what stands against each host and against a new cell.
func (p *plan) unschedulable(w *waiter) events.PodWaiting {
	if len(p.hosts.ordered) == 0 && !w.need.Constraints.Picky() && len(p.catalog.Types) > 0 {
		return waiting(reasonNoInstanceType, "%v", w.options.unfit)
	}
	if w.told.objections == nil && w.onHosts == nil {
		w.told.objections = map[string]int{}
		for _, h := range p.hosts.ordered {
			w.told.add(vacancyWith(h, nil).objectionTo(w), 1)
		}
	}
	var parts []string
	switch objections := w.told.objections; {
	case w.onHosts != nil:
		parts = []string{"it may not run on a host: " + w.onHosts.Error()}
	case len(p.hosts.ordered) == 0:
		parts = []string{"there is no host"}
	default:
		const maxListed = 8
		for _, objection := range slices.Sorted(maps.Keys(objections))[:min(len(objections), maxListed)] {
			parts = append(parts, countHosts(objections[objection], len(p.hosts.ordered), objection))
		}
	}
	return waiting(reasonUnschedulable, "%s; %v", strings.Join(parts, "; "), w.options.unfit)
}

var plurals = map[string]string{"is": "are", "has": "have", "does": "do"}

func countHosts(some, all int, objection string) string {
	verb, rest, _ := strings.Cut(objection, " ")
	switch {
	case all == 1:
		return "the only host " + objection
	case some > 1:
		verb = cmp.Or(plurals[verb], verb)
	}
	return fmt.Sprintf("%d of %d hosts %s %s", some, all, verb, rest)
}
