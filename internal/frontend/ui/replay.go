package ui

import (
	"context"
	"math"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
)

const everyCommit = math.MaxUint64

// replay reads a lane's commits again, and visits those up to a sequence with what each has led to.
func replay(ctx context.Context, source archive.Source, l *lane, through uint64, visit func(*audit.Commit, sight)) error {
	options := client.LogOptions{Entity: l.key()}
	if l.Kind != events.KindNode { // A host that joins again keeps part of its earlier state.
		options.After = l.ID - 1
	}
	folds := newFolds()
	for commit, err := range audit.Commits(ctx, source, options) {
		if err != nil || commit.Record.Seq > through {
			return err
		}
		seen, known := folds.apply(commit)
		if !known || commit.Record.Seq < l.ID {
			continue
		}
		visit(commit, seen)
		if seen.gone() {
			break
		}
	}
	return nil
}
