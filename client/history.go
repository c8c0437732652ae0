package client

import (
	"context"
	"iter"

	"github.com/cellactor/cellactor/commands"
)

// Runs yields the pages of the runs that a query picks, the oldest first. It knows pods that are deleted, expired or archived.
func (c *Client) Runs(ctx context.Context, query commands.RunQuery) iter.Seq2[commands.RunPage, error] {
	return historyPages[commands.RunPage](ctx, c, commands.ListRuns, func(from string) commands.RunQuery {
		query.Continue = from
		return query
	})
}

// Cost yields the pages of a bill. The rows that have the same payer add up.
func (c *Client) Cost(ctx context.Context, query commands.CostQuery) iter.Seq2[commands.CostPage, error] {
	return historyPages[commands.CostPage](ctx, c, commands.GetCost, func(from string) commands.CostQuery {
		query.Continue = from
		return query
	})
}

// FindCommits yields the pages that say where a query's commits lie in the log.
func (c *Client) FindCommits(ctx context.Context, query commands.CommitQuery) iter.Seq2[commands.SequencePage, error] {
	return historyPages[commands.SequencePage](ctx, c, commands.FindCommits, func(from string) commands.CommitQuery {
		query.Continue = from
		return query
	})
}

// Commits gives the first of the commits at some rising sequences, from the stream or the archives.
func (c *Client) Commits(ctx context.Context, sequences []uint64) (commands.CommitPage, error) {
	return valueOf(request[commands.CommitPage](ctx, c, commands.GetCommits, nil, commands.Sequences{Sequences: sequences}))
}

func historyPages[Page interface{ Next() string }, Query any](
	ctx context.Context, c *Client, subject string, queryFrom func(string) Query,
) iter.Seq2[Page, error] {
	return iterate(func(emit func(Page) error) error {
		for from := ""; ; {
			page, err := valueOf(request[Page](ctx, c, subject, nil, queryFrom(from)))
			if err == nil {
				err = emit(page)
			}
			if from = page.Next(); err != nil || from == "" {
				return err
			}
		}
	})
}
