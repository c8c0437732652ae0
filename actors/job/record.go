package job

import (
	"context"
	"errors"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

// A Cursor is a place in a Job's history. Its zero value is the beginning.
type Cursor struct {
	// Seq is that of the last commit read, and Retries counts the retries up to there.
	Seq     uint64
	Retries int
}

var errEnough = errors.New("enough has been read")

// EndedTries reads a Job's commits one at a time, from a cursor up to the fold's last, and gives visit the tries that
// ended in each, which may be none. It stops early if visit reports false. The result is the cursor to go on from.
func EndedTries(
	ctx context.Context, log eventlog.Log, fold entity.Fold[State], from Cursor, visit func([]commands.JobTry) bool,
) (Cursor, error) {
	from.Seq = max(from.Seq, fold.State.Order-1)
	if from.Seq >= fold.Seq {
		return from, nil
	}
	stopped := false
	err := log.Scan(ctx, fold.Key, from.Seq, func(record events.Record) error {
		if record.Seq > fold.Seq {
			return errEnough
		}
		commit, err := events.Decode(record.Seq, record.Data)
		if err != nil {
			return err
		}
		var ended []commands.JobTry
		for _, event := range commit.Events {
			switch e := event.(type) {
			case events.JobRetried:
				from.Retries++
			case events.TryEnded:
				ended = append(ended, commands.JobTry{TryEnded: e, Retries: from.Retries, EndedAt: commit.Time})
			}
		}
		from.Seq, stopped = record.Seq, !visit(ended)
		if stopped || record.Seq == fold.Seq {
			return errEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		return from, err
	}
	if !stopped && from.Seq < fold.Seq {
		return from, commands.Refuse(commands.NotFound, "the history of job %q has left the log", fold.Key.Name)
	}
	return from, nil
}

// Recall folds the Job with a UID from the log, one commit at a time. The state has no Job if the log has no such Job.
func Recall(ctx context.Context, log eventlog.Log, key events.Key, uid string) (entity.Fold[State], error) {
	fold := entity.Fold[State]{Key: key}
	err := log.Scan(ctx, key, 0, func(record events.Record) error {
		fold = fold.Apply(Rules{}, record)
		if fold.State.Deleted && fold.State.UID() == uid {
			return errEnough
		}
		return nil
	})
	switch {
	case err != nil && !errors.Is(err, errEnough):
		return entity.Fold[State]{Key: key}, err
	case fold.State.UID() != uid:
		return entity.Fold[State]{Key: key}, nil
	}
	return fold, nil
}
