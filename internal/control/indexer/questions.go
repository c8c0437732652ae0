package indexer

import (
	"context"
	"slices"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
	"github.com/cellactor/cellactor/internal/history/index"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

// Runs answers commands.ListRuns. A query without a namespace covers those in confined, or else all.
func (x *Indexer) Runs(ctx context.Context, query commands.RunQuery, confined []string) (page commands.RunPage, err error) {
	filter, err := ledger.ParseRunQuery(query, confined)
	if err != nil {
		return page, err
	}
	err = x.ask(ctx, query.Scope, &page.HistoryPage, func(in *index.Index) error {
		page, err = in.Runs(filter, time.Now())
		return err
	})
	return page, err
}

// Cost answers commands.GetCost.
func (x *Indexer) Cost(ctx context.Context, query commands.CostQuery, confined []string) (page commands.CostPage, err error) {
	by, err := ledger.ParseGrouping(query.By)
	if err != nil {
		return page, commands.RefuseField("by", "%v", err)
	}
	scope, err := ledger.ParseScope(query.Scope, confined)
	if err == nil {
		scope, err = x.inTime(ctx, scope)
	}
	if commands.CodeOf(err) == commands.NotFound {
		page.Incomplete = err.Error()
		return page, nil
	}
	if err != nil {
		return page, err
	}
	err = x.ask(ctx, query.Scope, &page.HistoryPage, func(in *index.Index) error {
		page, err = in.Cost(scope, by, time.Now())
		return err
	})
	return page, err
}

// inTime replaces each bound that is a sequence by its commit's time.
func (x *Indexer) inTime(ctx context.Context, scope ledger.Scope) (ledger.Scope, error) {
	last, err := x.history.Events.Last(ctx)
	if err != nil {
		return scope, unavailable(err)
	}
	if err := scope.CheckEnd(last); err != nil {
		return scope, err
	}
	for bound, seq := range map[*int64]uint64{&scope.Window.From: scope.SinceSeq, &scope.Window.To: scope.UntilSeq} {
		if seq == 0 {
			continue
		}
		commit, err := x.history.commit(ctx, seq)
		if err != nil {
			return scope, err
		}
		*bound = commit.Time.UnixMilli()
	}
	scope.SinceSeq, scope.UntilSeq = 0, 0
	return scope, nil
}

// Find answers commands.FindCommits.
func (x *Indexer) Find(ctx context.Context, query commands.CommitQuery) (page commands.SequencePage, err error) {
	scope, err := ledger.ParseScope(query.Scope, nil)
	if err != nil {
		return page, err
	}
	err = x.ask(ctx, query.Scope, &page.HistoryPage, func(in *index.Index) error {
		page, err = in.Find(scope, events.Kind(query.Kind))
		return err
	})
	return page, err
}

// linesBytes leaves room in a message for the largest commit on top.
const linesBytes = 512 << 10

// Commits answers commands.GetCommits. It refuses the whole query if check refuses one of the entities.
func (x *Indexer) Commits(
	ctx context.Context, query commands.Sequences, check func(events.Key) error,
) (page commands.CommitPage, err error) {
	asked := query.Sequences
	if len(asked) == 0 || len(asked) > commands.MaxSequences || asked[0] == 0 ||
		!slices.IsSorted(asked) || len(slices.Compact(slices.Clone(asked))) < len(asked) {
		return page, commands.RefuseField("sequences", "must be 1 to %d sequences of commits, in rising order", commands.MaxSequences)
	}
	var refusal error
	err = x.history.pick(ctx, asked, func(record events.Record) bool {
		refusal = check(record.Key)
		page.Lines = codec.AppendLine(page.Lines, record)
		page.Count++
		return refusal == nil && len(page.Lines) < linesBytes
	})
	if refusal != nil {
		return commands.CommitPage{}, refusal
	}
	return page, err
}
