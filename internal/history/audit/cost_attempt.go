package audit

import (
	"context"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/history/archive"
)

// Some time is billed from a pod's own events: that on a priced host, and all of it for a reader who cannot see nodes.

type meteredAttempt struct {
	events.NodeChosen
	// holder is as it was at the binding, and bound is zero before that.
	holder customer
	bound  time.Time
}

func (m *meter) applyToAttempt(pod *customer, commit events.Commit, event events.Event) {
	key := commit.Key()
	switch e := event.(type) {
	case events.NodeChosen:
		if cell := m.cells[e.Claim.Node]; cell != nil && cell.Machine.HourlyPrice == 0 && e.HourlyPrice > 0 {
			m.pricesSet = true
		}
		if !protocol.IsDaemonSlot(e.Claim.Slot) {
			m.attempts[key] = &meteredAttempt{NodeChosen: e}
		}
	case events.Bound:
		if a := m.attempts[key]; a != nil {
			a.holder, a.bound = *pod, commit.Time
		}
	case events.Unbound:
		if a := m.attempts[key]; a != nil {
			m.settleAttempt(a, commit.Time)
			delete(m.attempts, key)
		}
	}
}

func (m *meter) settleAttempt(a *meteredAttempt, end time.Time) {
	billed := a.Host && a.HourlyPrice > 0 || !a.Host && len(m.Confined) > 0
	if !billed || !a.holder.picked {
		return
	}
	if millis := m.window.overlap(span{a.bound.UnixMilli() - a.BootMillis, end.UnixMilli()}); millis > 0 {
		m.rows[a.holder.payer] = m.rows[a.holder.payer].Plus(priceOf(millis, a.HourlyPrice))
	}
}

// readConfined meters the pods of each namespace in turn. A sequence stands for the time of the namespace's next commit.
func (m *meter) readConfined(ctx context.Context, source archive.Source) error {
	window := m.window
	for _, namespace := range m.Confined {
		m.window = window
		for commit, err := range Commits(ctx, source, client.LogOptions{Entity: events.PodKey(namespace, "")}) {
			if err != nil {
				return err
			}
			if err := commit.Flaw(); err != nil {
				return err
			}
			m.apply(commit.Commit)
		}
		m.settleOpen()
	}
	return nil
}

// settleOpen bills what has not ended until Now.
func (m *meter) settleOpen() {
	for _, cell := range m.cells {
		m.settle(cell)
	}
	for _, a := range m.attempts {
		m.settleAttempt(a, m.Now)
	}
	clear(m.attempts)
}
