package agent

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
)

const reportTimeout = 5 * time.Second

// StatusChanged brings a runtime's news to its agent.
type StatusChanged struct {
	Claim  events.Claim
	Status corev1.PodStatus
}

// To implements reactor.Message.
func (m StatusChanged) To() reactor.Address { return protocol.Agent(m.Claim.Node) }

// An outbox repeats each report until the controller has committed it. It keeps
// only the newest of each phase, so that it stays small through an outage and
// the history still shows that a short job ran.
type outbox struct {
	env      reactor.Env
	revision uint64
	// emptied is called when a slot has no more reports.
	emptied func()
	// reports wait by slot, so that a pod whose reports are held back delays no other's.
	reports map[string][]protocol.Report
	// last has each slot's last report that was committed.
	last map[string]protocol.Report
	// floors are the epochs below which a report is worth only one try.
	floors map[string]uint64
}

func newOutbox(env reactor.Env, emptied func()) outbox {
	return outbox{env: env, emptied: emptied, reports: map[string][]protocol.Report{}, last: map[string]protocol.Report{}, floors: map[string]uint64{}}
}

func (o *outbox) add(change StatusChanged, notice string) {
	slot := change.Claim.Slot
	idle := len(o.reports[slot]) == 0
	o.revision++
	o.reports[slot] = append(slices.DeleteFunc(o.reports[slot], func(old protocol.Report) bool {
		return old.Claim == change.Claim && old.Status.Phase == change.Status.Phase
	}), protocol.Report{Claim: change.Claim, Revision: o.revision, Status: change.Status, Notice: notice})
	if idle {
		o.send(slot, 1)
	}
}

// repeat is for a controller whose log has gone back to a backup.
func (o *outbox) repeat() {
	for _, slot := range slices.Sorted(maps.Keys(o.last)) {
		if len(o.reports[slot]) == 0 {
			o.reports[slot] = []protocol.Report{o.last[slot]}
			o.send(slot, 1)
		}
	}
}

// giveUp keeps a report that a restored log will never take from holding up the slot's next pod.
func (o *outbox) giveUp(scrubbed events.Claim) {
	o.floors[scrubbed.Slot] = scrubbed.Epoch + 1
	delete(o.last, scrubbed.Slot)
}

func (o *outbox) send(slot string, try int) {
	report := o.reports[slot][0]
	o.env.Call(reactor.Call{Message: report, Timeout: reportTimeout}, func(_ reactor.Result, err error) {
		switch {
		case report.Claim.Epoch < o.floors[slot]:
		case err != nil:
			o.env.After(backoff.Quick.Delay(try, report.Claim.Node), func() { o.send(slot, try+1) })
			return
		default:
			o.last[slot] = report
		}
		o.reports[slot] = slices.DeleteFunc(o.reports[slot], func(r protocol.Report) bool { return r.Revision == report.Revision })
		if len(o.reports[slot]) > 0 {
			o.send(slot, 1)
		} else {
			delete(o.reports, slot)
			o.emptied()
		}
	})
}
