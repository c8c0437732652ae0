package ui

import (
	"slices"
	"testing"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/history/audit"
)

func TestTheFirstSignOfPricesMakesIdleCellsFree(t *testing.T) {
	options := controllertest.Options(t)
	options.Config.Prices.CPUHour = 1
	r := &rig{TB: t}
	r.start(options)
	r.run(task("shop/web"), commands.StageRunning)

	line := newTimeline(audit.Moment{}, DefaultMaxCommits)
	var sent snapshot
	for _, commit := range r.commits() {
		line.add(commit)
		now := snapshot{priced: line.ledger.PricesSet, start: line.start, changes: line.changes}
		u := updateFrom(&sent, now)
		sent = now
		if !now.priced {
			continue
		}
		// This commit is the pod's, and still the page must hear of the cell.
		cell := slices.IndexFunc(u.Lanes, func(l *lane) bool { return l.Kind == events.KindNode })
		if cell < 0 {
			t.Fatalf("the update is %+v", u)
		}
		if charges := u.Charges[u.Lanes[cell].ID]; len(charges) != 1 || charges[0].Payer != "(idle)" || charges[0].Unpriced {
			t.Errorf("the cell's charges are %+v", charges)
		}
		return
	}
	t.Error("the prices were never seen")
}
