package agent

import (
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
	// reports wait by slot, so that a pod whose reports are held back delays no other's.
	reports map[string][]protocol.Report
}

func newOutbox(env reactor.Env) outbox {
	return outbox{env: env, reports: map[string][]protocol.Report{}}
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

func (o *outbox) send(slot string, try int) {
	report := o.reports[slot][0]
	o.env.Call(reactor.Call{Message: report, Timeout: reportTimeout}, func(_ reactor.Result, err error) {
		if err != nil {
			o.env.After(backoff.Quick.Delay(try, report.Claim.Node), func() { o.send(slot, try+1) })
			return
		}
		o.reports[slot] = slices.DeleteFunc(o.reports[slot], func(r protocol.Report) bool { return r.Revision == report.Revision })
		if len(o.reports[slot]) > 0 {
			o.send(slot, 1)
		} else {
			delete(o.reports, slot)
		}
	})
}
