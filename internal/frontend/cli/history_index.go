package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
)

// errNoIndex says that the controller's index cannot answer, so that the command has to read the history itself.
var errNoIndex = errors.New("the controller cannot answer")

// between gives a scope its bounds.
func between(scope commands.Scope, since, until audit.Moment) commands.Scope {
	scope.Since, scope.SinceSeq = since.Time, since.Seq
	scope.Until, scope.UntilSeq = until.Time, until.Seq
	return scope
}

var flagWords = strings.NewReplacer("labelSelector:", "selector:", "until: comes before since", "until comes before --since")

// asFlagError words the refusal of a query's field as that of its flag.
func asFlagError(err error) error {
	refusal, is := errors.AsType[*commands.Error](err)
	if !is {
		return err
	}
	return errors.New("--" + flagWords.Replace(refusal.Message))
}

// takePages passes on the pages for as long as take reports true. It gives errNoIndex only before the first.
func takePages[Page interface{ Lack() string }](pages iter.Seq2[Page, error], take func(Page) bool) error {
	first := true
	for page, err := range pages {
		switch {
		case first && errors.Is(err, client.ErrNoController):
			return fmt.Errorf("%w: %w", errNoIndex, err)
		case err != nil:
			return err
		case first && page.Lack() != "":
			return fmt.Errorf("%w: %s", errNoIndex, page.Lack())
		case page.Lack() != "":
			return errors.New("the output is not complete: " + page.Lack())
		case !take(page):
			return nil
		}
		first = false
	}
	return nil
}

// whole gives the history to be read from its start, for a question about a moment and what follows it.
// A confined user may not read it all, and is told what the index is lacking.
func (r *reading) whole(ctx context.Context, since audit.Moment, lacking error) (audit.Whole, error) {
	switch {
	case r.files != nil:
		return audit.Whole{Source: r, Gapless: true}, nil
	case r.isConfined():
		return audit.Whole{}, lacking
	}
	return audit.Whole{Source: r, Now: time.Now()}, r.needOnly(ctx, since)
}

// narrow has the reading take only the commits that the controller's index finds.
func (r *reading) narrow(ctx context.Context, query commands.CommitQuery) (err error) {
	if r.files == nil {
		r.shortcut, err = archive.Narrow(ctx, r.client, r.joined, query)
	}
	return err
}
