package host

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/shim"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

// maxGrace cuts a pod's grace period short, since another copy may be running already.
const maxGrace = 30 * time.Second

// A dismissal is the controller's word that this host is not its node any more.
type dismissal string

func (d dismissal) Error() string { return string(d) }

// awaitDismissal asks the controller why, after each refused login. Only a deletion or
// a displacement is a reason to stop pods: no other answer is, and neither is silence.
func (h *host) awaitDismissal(ctx context.Context, self identity, run string, refusals <-chan struct{}) error {
	seldom := rate.Sometimes{First: 1, Interval: time.Minute}
	for {
		select {
		case <-refusals:
		case <-ctx.Done():
			return ctx.Err()
		}
		switch answer, _ := h.askStanding(ctx, self, run); {
		case answer.Deleted:
			return dismissal(fmt.Sprintf("node %s was deleted", self.Node))
		case answer.Displaced: // A copy that kept the key could take the node over at the next outage.
			return dismissal(fmt.Sprintf("another agent is running as the node %s, with a copy of the same key", self.Node))
		case answer.Error != nil && answer.Error.Code == commands.NotFound:
			seldom.Do(func() {
				h.Log.Warn("the controller does not know this host, so it may have another log; "+
					"the pods run on until it does, or until cellactor agent --leave",
					"node", self.Node, "url", self.URL)
			})
		}
	}
}

// Leave stops and removes a host's pods, and forgets who it was. It tells no controller.
func Leave(ctx context.Context, o shim.Options) error {
	h := &host{Options: Options{Options: o}, home: home(o.Dir)}
	unlock, err := h.home.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // The process is about to end.
	return h.leave(ctx)
}

func (h *host) leave(ctx context.Context) error {
	containers, err := shim.Open(ctx, h.Options.Options)
	if err != nil {
		return err
	}
	defer containers.Close()
	ledger, _ := h.home.ledger().Load() // Without it, the pods only lose their grace.
	workloads, daemons := map[events.Claim]time.Duration{}, map[events.Claim]time.Duration{}
	for name, slot := range ledger.Slots {
		grace := time.Duration(min(slot.GraceSeconds, int64(maxGrace/time.Second))) * time.Second
		switch {
		case !slot.Started:
		case protocol.IsDaemonSlot(name):
			daemons[slot.Claim] = grace
		default:
			workloads[slot.Claim] = grace
		}
	}
	if err := containers.Dismiss(ctx, workloads, daemons); err != nil {
		return err
	}
	return h.home.forget()
}
