package eventlog

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/events"
)

const (
	// A batch costs about four syncs, so fewer than minBatch appends are quicker when sent singly.
	minBatch = 8
	// The server takes 1,000 messages in a batch.
	maxBatch      = 500
	maxBatchBytes = 8 << 20
	maxWaiting    = 1 << 16
)

// The server's codes for a wrong expected sequence.
const (
	codeWrongLastSequence         jetstream.ErrorCode = 10071
	codeWrongLastSequenceConstant jetstream.ErrorCode = 10164
)

var errBacklog = errors.New("too many appends are waiting")

// An appender lets concurrent appends share a disk sync: those that arrive
// while one round is on its way go together in the next.
type appender struct {
	js      jetstream.JetStream
	timeout time.Duration

	mu      sync.Mutex
	waiting []*pending
	sending bool
}

type pending struct {
	entry Entry
	done  chan outcome
}

type outcome struct {
	seq uint64
	err error
}

func (a *appender) append(ctx context.Context, entry Entry) (uint64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	p := &pending{entry: entry, done: make(chan outcome, 1)}
	if err := a.enqueue(p); err != nil {
		return 0, err
	}
	select {
	case result := <-p.done:
		return result.seq, result.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (a *appender) enqueue(p *pending) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.waiting) >= maxWaiting {
		return errBacklog
	}
	a.waiting = append(a.waiting, p)
	if !a.sending {
		a.sending = true
		go a.drain()
	}
	return nil
}

func (a *appender) drain() {
	for round := a.nextRound(); len(round) > 0; round = a.nextRound() {
		ctx, cancel := context.WithTimeout(context.Background(), a.timeout)
		a.send(ctx, round)
		cancel()
	}
}

// send splits a refused batch in halves, so that one conflict does not cost every other append a sync of its own.
func (a *appender) send(ctx context.Context, round []*pending) {
	switch {
	case len(round) < minBatch:
		a.sendEach(ctx, round)
	case !a.sendBatch(ctx, round):
		a.send(ctx, round[:len(round)/2])
		a.send(ctx, round[len(round)/2:])
	}
}

// nextRound takes at most one entry for each subject, as a batch requires.
func (a *appender) nextRound() []*pending {
	a.mu.Lock()
	defer a.mu.Unlock()
	taken := map[events.Key]bool{}
	size := 0
	for _, p := range a.waiting {
		if taken[p.entry.Key] || len(taken) == maxBatch || size > maxBatchBytes {
			break
		}
		taken[p.entry.Key] = true
		size += len(p.entry.Data)
	}
	round := a.waiting[:len(taken)]
	a.waiting = a.waiting[len(taken):]
	if len(round) == 0 {
		a.waiting, a.sending = nil, false
	}
	return round
}

func (a *appender) sendEach(ctx context.Context, round []*pending) {
	var sent sync.WaitGroup
	for _, p := range round {
		sent.Go(func() {
			seq, err := a.publish(ctx, messageOf(p.entry))
			p.done <- outcome{seq, err}
		})
	}
	sent.Wait()
}

// sendBatch reports false if the server refused the batch. It is all or
// nothing, and one entity's conflict must not fail another's append.
func (a *appender) sendBatch(ctx context.Context, round []*pending) bool {
	last, err := a.publishBatch(ctx, round)
	if _, refused := errors.AsType[*jetstream.APIError](err); refused || errors.Is(err, ErrConflict) {
		return false
	}
	for i, p := range round {
		if err != nil {
			p.done <- outcome{err: err}
		} else {
			p.done <- outcome{seq: last - uint64(len(round)-1-i)}
		}
	}
	return true
}

func (a *appender) publishBatch(ctx context.Context, round []*pending) (uint64, error) {
	id := uuid.NewString()
	messages := make([]*nats.Msg, len(round))
	for i, p := range round {
		messages[i] = messageOf(p.entry)
		messages[i].Header.Set("Nats-Batch-Id", id)
		messages[i].Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
	}
	staged, commit := messages[:len(round)-1], messages[len(round)-1]
	for _, msg := range staged {
		if err := a.js.Conn().PublishMsg(msg); err != nil {
			return 0, fmt.Errorf("append: %w", err)
		}
	}
	commit.Header.Set("Nats-Batch-Commit", "1")
	return a.publish(ctx, commit)
}

func (a *appender) publish(ctx context.Context, msg *nats.Msg) (uint64, error) {
	ack, err := a.js.PublishMsg(ctx, msg)
	if err == nil {
		return ack.Sequence, nil
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		if refusal.ErrorCode == codeWrongLastSequence || refusal.ErrorCode == codeWrongLastSequenceConstant {
			return 0, ErrConflict
		}
	}
	return 0, fmt.Errorf("append: %w", err)
}

func messageOf(entry Entry) *nats.Msg {
	return &nats.Msg{
		Subject: entry.Key.Subject(),
		Header:  nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(entry.Prev, 10)}},
		Data:    entry.Data,
	}
}
