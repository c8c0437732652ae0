package ledger

import (
	"math"
	"time"
)

// A Span is in Unix milliseconds. It holds its start, and not its end.
type Span struct{ From, To int64 }

// Never is the end of a span that has none.
const Never = math.MaxInt64

// AllTime has every moment.
var AllTime = Span{math.MinInt64, Never}

// Overlap gives the milliseconds that two spans share.
func (s Span) Overlap(other Span) int64 {
	if from, to := max(s.From, other.From), min(s.To, other.To); from < to {
		return to - from
	}
	return 0
}

// A Use is what a cell's time went to.
type Use string

// The uses, in the order in which they are shown.
const (
	UsePod        Use = "pod"
	UseIdle       Use = "idle"
	UseNeverReady Use = "never-ready"
	UseOrphaned   Use = "orphaned"
	UseSetAside   Use = "set-aside"
)

var uses = []Use{UsePod, UseIdle, UseNeverReady, UseOrphaned, UseSetAside}

// A Customer is a pod as it was when it got its node, so a later label changes no bill.
type Customer struct {
	// Entry is the First of the pod's entry, and 0 if the history lacks the pod.
	Entry                uint64
	Namespace, Name, UID string
	By                   string
	Labels               map[string]string
}

// A Charge is a stretch of one node's time, at one price.
type Charge struct {
	Span
	Use  Use
	Node string
	// Pod is set for UsePod.
	Pod Customer
	// Hourly is in US dollars. With Unpriced it is not known, which is not the same as free.
	Hourly   float64
	Unpriced bool
}

// Usage gives the part of the charge that lies within a window.
func (c Charge) Usage(window Span) Usage {
	millis := c.Overlap(window)
	if c.Unpriced {
		return Usage{Millis: millis, UnpricedMillis: millis}
	}
	return Usage{Millis: millis, Dollars: c.Hourly * float64(millis) / float64(time.Hour.Milliseconds())}
}

// Usage is instance time, and its estimated price.
type Usage struct {
	// Millis add up exactly, and hold more than the 292 years of a time.Duration.
	Millis int64
	// UnpricedMillis is the part of the time that Dollars leaves out.
	UnpricedMillis int64
	Dollars        float64
}

// Plus gives the sum.
func (u Usage) Plus(other Usage) Usage {
	return Usage{u.Millis + other.Millis, u.UnpricedMillis + other.UnpricedMillis, u.Dollars + other.Dollars}
}

// PaidBy adds up the charges that the pod with a UID pays.
func PaidBy(uid string, charges []Charge) (sum Usage) {
	for _, charge := range charges {
		if charge.Use == UsePod && charge.Pod.UID == uid {
			sum = sum.Plus(charge.Usage(AllTime))
		}
	}
	return sum
}
