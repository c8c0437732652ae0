package ledger

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

// A Cell is as much of a node's history as decides what it cost.
type Cell struct {
	// HourlyPrice and DiskPrice are the machine's own, and InCloud says that it has a zone.
	HourlyPrice, DiskPrice float64
	InCloud                bool
	// Ending is the first reason to terminate it.
	Ending string
	// Holder is the claim of the cell's only workload, and zero if it has had none.
	Holder events.Claim
	Payer  Customer
	// PodPrice is what the holder pays for an hour, if the machine has no price of its own.
	PodPrice float64
	// PricesSet is the ledger's, as of the termination.
	PricesSet bool

	// Asked is when the holder began to wait for a node.
	Asked int64
	// These times are Unix milliseconds, and 0 until they happen. They never go back, even if the clock did.
	Registered, Ready, Claimed, SetAside, Unbilled, Terminated, Latest int64
	// Started is when it was last told to start.
	Started int64
	// Stops are the times for which only the disk was billed. The last may be open.
	Stops []Span
}

func (l *Ledger) applyToCell(entry *Entry, event events.Event, in events.Commit) {
	if entry.Cell == nil {
		entry.Cell = &Cell{Registered: in.Time.UnixMilli()}
	}
	cell := entry.Cell
	cell.Apply(event, in.Time)
	switch e := event.(type) {
	case events.SlotClaimed:
		if pod := l.Current(protocol.PodOf(e.Claim)); pod != nil && e.Claim == cell.Holder && pod.UID == e.Claim.UID {
			cell.Payer, cell.Asked = pod.customer(), pod.Run.Asked
			if pod.Run.Chosen.Claim == e.Claim {
				cell.PodPrice = pod.Run.Chosen.HourlyPrice
			}
		}
	case events.NodeTerminated:
		cell.PricesSet = l.PricesSet
	}
}

// Apply folds in one of the node's events.
func (c *Cell) Apply(event events.Event, at time.Time) {
	c.Latest = max(c.Latest, at.UnixMilli())
	switch e := event.(type) {
	case events.NodeRegistered:
		c.HourlyPrice, c.DiskPrice, c.InCloud = e.Machine.HourlyPrice, e.Machine.DiskPrice, e.Machine.Zone != ""
		c.Registered = c.Latest
	case events.ReadinessChanged:
		if e.Ready == corev1.ConditionTrue {
			c.Ready = cmp.Or(c.Ready, c.Latest)
		}
	case events.SlotClaimed:
		if e.Claim.Slot == protocol.WorkloadSlot {
			// Should the history lack the pod, its time must not vanish from the total.
			c.Payer = Customer{Namespace: e.Claim.Namespace, Name: e.Claim.Pod, UID: e.Claim.UID}
			c.Holder, c.Claimed, c.Asked = e.Claim, c.Latest, c.Latest
		}
	case events.NodeSetAside:
		c.SetAside = c.Latest
	case events.NodeEnding:
		c.Ending = cmp.Or(c.Ending, e.Reason)
	case events.NodeStopped:
		c.stop(e.At)
	case events.NodeStarting:
		if c.isStopped() {
			c.Stops[len(c.Stops)-1].To = c.Latest
		}
		c.Started = c.Latest
	case events.NodeShuttingDown:
		c.Unbilled = cmp.Or(c.Unbilled, c.Latest)
	case events.NodeTerminated:
		c.Terminated = cmp.Or(c.Terminated, c.Latest)
	}
}

func (c *Cell) isStopped() bool { return len(c.Stops) > 0 && c.Stops[len(c.Stops)-1].To == Never }

// stop takes the provider's time, if there is one, only as far as it agrees with the log.
func (c *Cell) stop(at time.Time) {
	if c.isStopped() {
		return
	}
	from := c.Latest
	if !at.IsZero() {
		from = min(max(at.UnixMilli(), c.Registered, c.Started), c.Latest)
	}
	c.Stops = append(c.Stops, Span{from, Never})
}

// Charges assigns each moment of the cell's life to exactly one charge. An open cell is billed until now.
func (c *Cell) Charges(node string, now time.Time, pricesSet bool) (charges []Charge) {
	from, end := c.Registered, cmp.Or(c.Unbilled, c.Terminated, max(c.Latest, now.UnixMilli()))
	charge := func(to int64, use Use, stopped bool) {
		if to <= from {
			return
		}
		next := Charge{Span: Span{from, to}, Use: use, Node: node}
		next.Hourly, next.Unpriced = c.price(use, stopped)
		if use == UsePod {
			next.Pod = c.Payer
		} else if pricesSet && !c.InCloud {
			next.Unpriced = false // Those prices are for what pods request, so a cell without a pod is free.
		}
		charges = append(charges, next)
		from = to
	}
	until := func(to int64, use Use) {
		to = min(to, end)
		for _, stop := range c.Stops {
			charge(min(stop.From, to), use, false)
			charge(min(stop.To, to), use, true)
		}
		charge(to, use, false)
	}
	switch {
	case c.Claimed != 0:
		until(min(c.Asked, c.Ready), UseIdle)
		until(c.Ready, UsePod)
		until(c.Claimed, UseIdle)
		until(end, UsePod)
	case c.SetAside != 0:
		until(c.SetAside, UseIdle)
		until(end, UseSetAside)
	case c.Ending == protocol.EndOrphaned:
		until(end, UseOrphaned)
	case c.Ending != "" && c.Ready == 0:
		until(end, UseNeverReady)
	default:
		until(end, UseIdle)
	}
	return charges
}

func (c *Cell) price(use Use, stopped bool) (hourly float64, unpriced bool) {
	switch {
	case stopped:
		return c.DiskPrice, c.HourlyPrice <= 0 && c.DiskPrice <= 0
	case c.HourlyPrice > 0 || c.PodPrice == 0:
		return c.HourlyPrice, c.HourlyPrice <= 0
	case use == UsePod:
		return c.PodPrice, false
	}
	return 0, false
}
