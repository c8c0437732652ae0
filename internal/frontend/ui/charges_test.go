package ui

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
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

func TestACellThatTurnsUpAgainGetsAnotherLane(t *testing.T) {
	const message = "two listings showed the machine"
	told := newFolds()
	line := newTimeline(audit.Moment{}, DefaultMaxCommits)
	for i, event := range []events.Event{
		events.NodeRegistered{Machine: events.Machine{ID: "cell", Provider: "fake", HourlyPrice: 1}},
		events.NodeEnding{Reason: protocol.EndSurplus},
		events.NodeTerminated{},
		events.NodeEnding{Reason: protocol.EndOrphaned, Message: message},
		events.NodeTerminated{},
	} {
		seq := uint64(i + 1)
		commit := &audit.Commit{Commit: events.Commit{
			Format: events.Format, Kind: events.KindNode, Name: "cell", Seq: seq, Prev: seq - 1, Version: seq,
			Time: time.UnixMilli(1000 * int64(seq)), Events: events.List{event},
		}}
		commit.Record = events.Record{Key: commit.Key(), Seq: seq}
		line.add(commit)
		if seen, known := told.apply(commit); !known || seq >= 4 && seen.details().Message != message {
			t.Fatalf("the panel has nothing on commit %d", seq)
		}
	}
	var got []string
	for _, c := range line.changes {
		got = append(got, fmt.Sprint(c.lane.ID, " ", c.state.Value().Stage, " ", c.state.Value().Reason))
	}
	if want := []string{"4 Terminating Orphaned", "4 Terminated Orphaned"}; !slices.Equal(got[3:], want) {
		t.Fatalf("the changes are %q", got)
	}
	want := []charge{{From: 4000, To: 5000, Unpriced: true, Payer: "(orphaned)"}}
	if charges := *line.changes[4].lane.charges.Load(); !slices.Equal(charges, want) || line.folds.Nodes.Len() != 0 {
		t.Errorf("the charges are %+v, and %d folds are kept", charges, line.folds.Nodes.Len())
	}
}
