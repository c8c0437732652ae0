package ui

import (
	"time"

	"github.com/cellactor/cellactor/internal/history/ledger"
)

// farAway ends the charges that are still open, so that the page can cut them at any moment. JavaScript holds it exactly.
var farAway = time.UnixMilli(1 << 52)

// A charge is a stretch of a node's time at one price, in Unix milliseconds.
type charge struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// Hourly is in US dollars. With Unpriced it is not known.
	Hourly   float64 `json:"hourly"`
	Unpriced bool    `json:"unpriced,omitempty"`
	// Payer is the namespace of the pod that pays, or else the use in brackets, as audit cost names its rows.
	Payer string `json:"payer"`
	// Pod is the ID of that pod's lane.
	Pod uint64 `json:"pod,omitempty"`
	// Host is set in a pod's own charges. All others are those of a cell's lane.
	Host string `json:"host,omitempty"`
}

// bill gives a lane the charges of its entry.
func (l *lane) bill(book *ledger.Ledger, entry *ledger.Entry) {
	all := []charge{}
	for _, c := range book.Charges(entry, farAway) {
		next := charge{From: c.From, To: c.To, Hourly: c.Hourly, Unpriced: c.Unpriced, Payer: c.Pod.Namespace, Pod: c.Pod.Entry}
		if c.Use != ledger.UsePod {
			next.Payer = "(" + string(c.Use) + ")"
		}
		if entry.Run != nil {
			next.Host = c.Node
		}
		all = append(all, next)
	}
	if len(all) > 0 || l.charges.Load() != nil {
		l.charges.Store(&all)
	}
}
