package audit

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

// A meter holds the live pods, the open cells and the rows.
type meter struct {
	CostQuery
	window   span
	pods     map[events.Key]*customer
	cells    map[string]*meteredCell
	attempts map[events.Key]*meteredAttempt
	rows     map[Payer]Usage
	// pricesSet says that the setting prices has been seen to price a cell.
	pricesSet bool
}

// A customer is a pod, as far as a bill cares.
type customer struct {
	payer  Payer
	picked bool
	// asked is when it last began to wait for a node.
	asked time.Time
}

type meteredCell struct {
	Cell
	// holder is as it was at the claim, so a later label changes no bill.
	holder customer
}

func (m *meter) apply(commit events.Commit) {
	if m.window.from == never && m.Since.Seq > 0 && commit.Seq >= m.Since.Seq {
		m.window.from = commit.Time.UnixMilli()
	}
	if m.window.to == never && m.Until.Seq > 0 && commit.Seq >= m.Until.Seq {
		m.window.to = commit.Time.UnixMilli()
	}
	for _, event := range commit.Events {
		m.applyToPod(commit, event)
		if commit.Kind == events.KindNode {
			m.applyToCell(commit, event)
		}
	}
}

func (m *meter) applyToPod(commit events.Commit, event events.Event) {
	key := commit.Key()
	if pod := m.pods[key]; pod != nil {
		m.applyToAttempt(pod, commit, event)
	}
	switch e := event.(type) {
	case events.PodCreated:
		if e.Pod != nil {
			m.pods[key] = m.customerOf(e.Pod, commit.Time)
		}
	case events.PodUpdated:
		if before := m.pods[key]; before != nil && e.Pod != nil {
			m.pods[key] = m.customerOf(e.Pod, before.asked)
		}
	case events.Unbound:
		if pod := m.pods[key]; pod != nil {
			pod.asked = commit.Time
		}
	case events.PodDeleted, events.PodExpired:
		delete(m.pods, key)
	}
}

func (m *meter) customerOf(pod *corev1.Pod, asked time.Time) *customer {
	picked := (m.Namespace == "" || m.Namespace == pod.Namespace) && m.Selector.Matches(labels.Set(pod.Labels))
	return &customer{payer: m.By(pod), picked: picked, asked: asked}
}

func (m *meter) applyToCell(commit events.Commit, event events.Event) {
	switch e := event.(type) {
	case events.NodeRegistered:
		if !e.Machine.IsHost() {
			m.cells[commit.Name] = &meteredCell{}
		}
	case events.NodeEnding:
		if m.cells[commit.Name] == nil && e.Reason == protocol.EndOrphaned {
			// A terminated cell has turned up again. Its price was forgotten with it.
			m.cells[commit.Name] = &meteredCell{Cell: Cell{registered: commit.Time.UnixMilli()}}
		}
	}
	cell := m.cells[commit.Name]
	if cell == nil {
		return
	}
	cell.apply(event, commit.Time)
	switch e := event.(type) {
	case events.SlotClaimed:
		if claim := e.Claim; claim == cell.Holder {
			// Should the history lack the pod, its time must not vanish from the total.
			unseen := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: claim.Pod, UID: types.UID(claim.UID)}}
			cell.holder = *cmp.Or(m.pods[protocol.PodOf(claim)], m.customerOf(unseen, commit.Time))
			if a := m.attempts[protocol.PodOf(claim)]; a != nil && a.Claim == claim {
				cell.PodPrice = a.HourlyPrice
			}
		}
	case events.NodeTerminated:
		m.settle(cell)
		delete(m.cells, commit.Name)
	}
}

func (m *meter) settle(cell *meteredCell) {
	for use, usage := range cell.divide(m.window, cell.holder.asked, m.Now) {
		payer, picked := Payer{Use: use}, m.Namespace == "" && m.Selector.Empty()
		if use == UsePod {
			payer, picked = cell.holder.payer, cell.holder.picked
		}
		if use != UsePod && m.pricesSet && cell.Machine.Zone == "" {
			usage.UnpricedMillis = 0 // Those prices are for what pods request, so a cell without a pod is free.
		}
		if picked {
			m.rows[payer] = m.rows[payer].Plus(usage)
		}
	}
}

func (m *meter) bill() (bill Bill) {
	for payer, usage := range m.rows {
		bill.Rows = append(bill.Rows, Row{payer, usage})
	}
	slices.SortFunc(bill.Rows, func(a, b Row) int {
		return cmp.Or(slices.Index(uses, a.Use)-slices.Index(uses, b.Use), cmp.Compare(b.Dollars, a.Dollars), cmp.Compare(b.Millis, a.Millis),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.UID, b.UID), cmp.Compare(a.Label, b.Label))
	})
	for _, row := range bill.Rows {
		bill.Total = bill.Total.Plus(row.Usage)
	}
	return bill
}
