package agent

import (
	"maps"
	"slices"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

const reportTimeout = 5 * time.Second

// StatusChanged brings a runtime's news to its agent.
type StatusChanged struct {
	Claim  events.Claim
	Status workload.Status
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
	// minEpochs has each slot's minimum epoch. A report from an earlier epoch is sent only once.
	minEpochs map[string]uint64
}

func newOutbox(env reactor.Env, emptied func()) outbox {
	return outbox{
		env: env, emptied: emptied,
		reports: map[string][]protocol.Report{}, last: map[string]protocol.Report{}, minEpochs: map[string]uint64{},
	}
}

func (o *outbox) add(change StatusChanged, notice string) {
	slot := change.Claim.Slot
	idle := len(o.reports[slot]) == 0
	o.revision++
	status := change.Status
	report := protocol.Report{Claim: change.Claim, Revision: o.revision, Status: status.PodStatus, Notes: status.Notes, Notice: notice}
	o.reports[slot] = append(slices.DeleteFunc(o.reports[slot], func(old protocol.Report) bool {
		return old.Claim == change.Claim && old.Status.Phase == change.Status.Phase
	}), report)
	if idle {
		o.send(slot, 1)
	}
}

// repeat sends each slot's last report again, for a controller whose log was restored from a backup.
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
	o.minEpochs[scrubbed.Slot] = scrubbed.Epoch + 1
	delete(o.last, scrubbed.Slot)
}

func (o *outbox) send(slot string, try int) {
	report := o.reports[slot][0]
	o.env.Call(reactor.Call{Message: report, Timeout: reportTimeout}, func(_ reactor.Result, err error) {
		switch {
		case report.Claim.Epoch < o.minEpochs[slot]:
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
