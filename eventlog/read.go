package eventlog

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

// stalledAfter is how long a read waits for the next record before it checks that the record exists.
const stalledAfter = 500 * time.Millisecond

var errCaughtUp = errors.New("caught up")

// Replay visits every record that the log holds now, and returns the sequence
// of the last.
func Replay(ctx context.Context, log Log, visit func(events.Record) error) (uint64, error) {
	last, err := log.Last(ctx)
	if err != nil {
		return 0, err
	}
	return Read(ctx, log, 0, last, visit)
}

// Read visits the records after a sequence until it reaches last, and returns the sequence of the last
// record visited. If damage has removed the end of the stream, it stops at the last record that is left.
func Read(ctx context.Context, log Log, after, last uint64, visit func(events.Record) error) (uint64, error) {
	if last <= after {
		return after, nil
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	var reached atomic.Uint64
	reached.Store(after)
	if stream, canBeDamaged := log.(*JetStream); canBeDamaged {
		go stream.watchForEnd(ctx, &reached, end)
	}
	var visitErr error
	err := log.Follow(ctx, after, func(record events.Record) error {
		if visitErr = visit(record); visitErr != nil {
			return visitErr
		}
		reached.Store(record.Seq)
		if record.Seq >= last {
			return errCaughtUp
		}
		return nil
	})
	if visitErr == nil && (errors.Is(err, errCaughtUp) || errors.Is(context.Cause(ctx), errCaughtUp)) {
		return reached.Load(), nil
	}
	return 0, err
}

// watchForEnd ends a read that waits for a record which a damaged stream counts but does not have.
func (l *JetStream) watchForEnd(ctx context.Context, reached *atomic.Uint64, end context.CancelCauseFunc) {
	for seen := reached.Load(); backoff.Sleep(ctx, stalledAfter); seen = reached.Load() {
		if reached.Load() != seen {
			continue
		}
		call, cancel := context.WithTimeout(ctx, l.appender.timeout)
		_, err := l.stream.GetMsg(call, seen+1, jetstream.WithGetMsgSubject(events.SubjectPrefix+">"))
		cancel()
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			end(errCaughtUp)
		}
	}
}
