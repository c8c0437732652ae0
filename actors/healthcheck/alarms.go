package healthcheck

import (
	"container/heap"
	"time"

	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// alarms is a heap of the watches, the first that is due on top. They share one timer,
// since one each would be most of what an idle controller does.
type alarms struct {
	watches []*watch
	// setFor is the timer's moment, and zero if there is no timer.
	setFor time.Time
	stop   reactor.Cancel
}

func (a *alarms) Len() int           { return len(a.watches) }
func (a *alarms) Less(i, j int) bool { return a.watches[i].due.Before(a.watches[j].due) }

func (a *alarms) Swap(i, j int) {
	a.watches[i], a.watches[j] = a.watches[j], a.watches[i]
	a.watches[i].place, a.watches[j].place = i, j
}

func (a *alarms) Push(item any) {
	w := item.(*watch)
	w.place = len(a.watches)
	a.watches = append(a.watches, w)
}

func (a *alarms) Pop() any {
	last := len(a.watches) - 1
	w := a.watches[last]
	a.watches[last], a.watches = nil, a.watches[:last]
	return w
}

// nextLook is the next moment at which a verdict on the node could change.
// A heartbeat does not put it off; the look then finds nothing to do.
func (h *healthcheck) nextLook(w *watch, now time.Time) time.Time {
	overdue := h.timesFor(w).overdue()
	if first := h.quietSince(w).Add(overdue); first.After(now) {
		return first
	}
	lostAt, _ := h.lostAt(w)
	due := now.Add(overdue)
	for _, moment := range []time.Time{h.silentAt(w), lostAt} {
		if moment.After(now) && moment.Before(due) {
			due = moment
		}
	}
	return due
}

func (h *healthcheck) arm() {
	a := &h.alarms
	if a.Len() == 0 || !a.setFor.IsZero() && !a.watches[0].due.Before(a.setFor) {
		return
	}
	if !a.setFor.IsZero() {
		a.stop()
	}
	a.setFor = a.watches[0].due
	a.stop = h.env.After(a.setFor.Sub(h.env.Now()), h.ring)
}

func (h *healthcheck) ring() {
	a, now := &h.alarms, h.env.Now()
	// A late timer means that this process was frozen, and heard nobody.
	late := now.Sub(a.setFor)
	if h.deaf || late > max(h.config.Heartbeat, time.Second) {
		h.listeningSince = now
	}
	for a.Len() > 0 && !a.watches[0].due.After(now) {
		w := a.watches[0]
		if late > h.config.Heartbeat/10 {
			w.excusedUntil = now.Add(late)
		}
		h.check(w, now)
		w.due = h.nextLook(w, now)
		heap.Fix(a, 0)
	}
	a.setFor = time.Time{}
	h.arm()
}
