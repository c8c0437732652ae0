package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

// A Whole is a history that is read from its start, where there is no index to ask.
type Whole struct {
	Source archive.Source
	// Now is the time up to which open cells are billed. If it is zero, the time of the last commit is used.
	Now time.Time
	// Gapless refuses a source that lacks a commit.
	Gapless bool
}

// Cost gives a bill. It reads to the end, since a later commit may decide who pays for an earlier moment.
func (w Whole) Cost(ctx context.Context, query commands.CostQuery) (ledger.Bill, error) {
	by, err := ledger.ParseGrouping(query.By)
	if err != nil {
		return nil, commands.RefuseField("by", "%v", err)
	}
	scope, err := ledger.ParseScope(query.Scope, nil)
	if err != nil {
		return nil, err
	}
	tally := scope.Tally(by)
	if query.SinceSeq > 0 {
		tally.Window.From = ledger.Never
	}
	// A sequence stands for its commit's time.
	bound := func(commit events.Commit) {
		if commit.Seq >= query.SinceSeq && tally.Window.From == ledger.Never {
			tally.Window.From = commit.Time.UnixMilli()
		}
		if query.UntilSeq > 0 && commit.Seq >= query.UntilSeq && tally.Window.To == ledger.Never {
			tally.Window.To = commit.Time.UnixMilli()
		}
	}
	_, err = w.fold(ctx, scope, bound, func(_ *ledger.Entry, charges []ledger.Charge) { tally.Add(charges) })
	return tally.Bill, err
}

// Runs gives the runs in the order of their creation.
func (w Whole) Runs(ctx context.Context, query commands.RunQuery) ([]commands.Run, error) {
	filter, err := ledger.ParseRunQuery(query, nil)
	if err != nil {
		return nil, err
	}
	var picked []*ledger.Entry
	paid := map[uint64]ledger.Usage{}
	now, err := w.fold(ctx, filter.Scope, func(events.Commit) {}, func(entry *ledger.Entry, charges []ledger.Charge) {
		if filter.Picks(entry) {
			picked = append(picked, entry)
		}
		for _, charge := range charges {
			paid[charge.Pod.Entry] = paid[charge.Pod.Entry].Plus(charge.Usage(ledger.AllTime))
		}
	})
	slices.SortFunc(picked, func(a, b *ledger.Entry) int { return cmp.Compare(a.First, b.First) })
	runs := make([]commands.Run, len(picked))
	for i, entry := range picked {
		runs[i] = entry.Row(paid[entry.First], now)
	}
	return runs, err
}

// fold shows each commit to see, and then settles each entry once: when it closes, or else at the end.
func (w Whole) fold(
	ctx context.Context, scope ledger.Scope, see func(events.Commit), settle func(*ledger.Entry, []ledger.Charge),
) (now time.Time, _ error) {
	book := ledger.New()
	var last events.Commit
	for commit, err := range Commits(ctx, w.Source, client.LogOptions{}) {
		if err == nil {
			err = commit.Flaw()
		}
		if err != nil {
			return now, err
		}
		if w.Gapless && commit.Seq != last.Seq+1 {
			return now, fmt.Errorf("commit %d stands where commit %d should, and a cost takes the whole history, in order", commit.Seq, last.Seq+1)
		}
		last = commit.Commit
		see(last)
		if entry := book.Apply(last); entry != nil && entry.Closed {
			settle(entry, book.Charges(entry, last.Time))
		}
	}
	now = cmp.Or(w.Now, last.Time)
	for _, entry := range book.Open() {
		settle(entry, book.Charges(entry, now))
	}
	return now, scope.CheckEnd(last.Seq)
}
