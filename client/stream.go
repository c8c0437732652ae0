package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/system/streams"
)

const (
	consumerLifetime = time.Minute
	// fewMessages of output, or fewLarge of the log, are 16 MiB at most.
	fewMessages, fewLarge = 64, 8
)

// A cursor reads one subject of a stream in order, through any number of
// consumers, and hands over each message once.
type cursor struct {
	client          *Client
	stream, subject string
	handle          func(seq uint64, message jetstream.Msg) error
	// last is the sequence of the last message handled.
	last uint64
	// since, if set, is where to start while last is 0.
	since time.Time
	// check, if set, runs before each new consumer. An error from it ends the read.
	check func(context.Context) error
	// large says that a message may be as large as the server allows.
	large bool
	// start is the sequence after which the latest consumer began.
	start uint64
}

// ErrDamaged is wrapped by the error of a read that reaches messages which the store counts but cannot read.
var ErrDamaged = errors.New("the store is damaged")

// errInterrupted says that a consumer broke, and a new one can go on.
var errInterrupted = errors.New("the consumer was interrupted")

// drain reads what the stream holds now.
func (r *cursor) drain(ctx context.Context) error {
	stalled := false
	for {
		before := r.last
		if err := r.consume(ctx, false); !errors.Is(err, errInterrupted) {
			return err
		}
		missing := r.lacks(ctx, max(r.last, r.start)+1, jetstream.WithGetMsgSubject(r.subject))
		// Tell damage from a purge: a purge removes the earlier messages too, and a new consumer does not count purged messages.
		if missing && (r.last > before && r.has(ctx, r.last) || r.last == before && stalled) {
			return fmt.Errorf("%w: %s cannot be read past message %d", ErrDamaged, r.stream, max(r.last, r.start))
		}
		stalled = missing
	}
}

// has and lacks are both false while the server does not answer.
func (r *cursor) has(ctx context.Context, seq uint64) bool { return r.get(ctx, seq) == nil }

func (r *cursor) lacks(ctx context.Context, seq uint64, options ...jetstream.GetMsgOpt) bool {
	return errors.Is(r.get(ctx, seq, options...), jetstream.ErrMsgNotFound)
}

func (r *cursor) get(ctx context.Context, seq uint64, options ...jetstream.GetMsgOpt) error {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	stream, err := r.client.js.Stream(ctx, r.stream)
	if err == nil {
		_, err = stream.GetMsg(ctx, seq, options...)
	}
	return err
}

// follow reads until ctx ends. It waits out outages, but fails if there is no controller at the start.
func (r *cursor) follow(ctx context.Context) error {
	for begun := false; ; begun = true {
		err := r.consume(ctx, true)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if outage := begun && errors.Is(err, ErrNoController); !outage && !errors.Is(err, errInterrupted) {
			return err
		}
	}
}

func (r *cursor) consume(ctx context.Context, follow bool) error {
	// After a reconnection the library would resume by itself, without running r.check.
	connected, stop := r.client.untilReconnection(ctx)
	defer stop()
	consumer, err := r.open(ctx)
	if err != nil {
		return err
	}
	defer streams.Dismiss(ctx, r.client.js, consumer)
	name := consumer.CachedInfo().Name
	r.start = consumer.CachedInfo().Delivered.Stream
	// Counting down keeps a busy writer from holding a drain for ever.
	pending := consumer.CachedInfo().NumPending
	if pending == 0 && !follow {
		return nil
	}
	messages, err := consumer.Messages(r.readAhead(follow || pending > fewMessages))
	if err != nil {
		return errInterrupted
	}
	defer messages.Stop()
	// Messages that a drain still expects may be removed meanwhile, so a drain does not wait for ever.
	wait := jetstream.NextMaxWait(tryTimeout)
	if follow {
		wait = jetstream.NextContext(connected)
	}
	for ctx.Err() == nil {
		message, err := messages.Next(wait)
		if err != nil {
			return errInterrupted
		}
		meta, err := message.Metadata()
		if err != nil {
			return err
		}
		if meta.Consumer != name {
			return errInterrupted
		}
		r.last = meta.Sequence.Stream
		if err := r.handle(r.last, message); err != nil {
			return err
		}
		pending--
		if !follow && (pending == 0 || meta.NumPending == 0) {
			return nil
		}
	}
	return ctx.Err()
}

// readAhead bounds the bytes that are on their way, or that a slow reader holds in memory.
func (r *cursor) readAhead(long bool) jetstream.PullMessagesOpt {
	switch {
	case !r.large:
		return jetstream.PullMaxMessages(fewMessages)
	case long:
		return jetstream.PullMaxBytes(streams.FetchBytes)
	}
	// For a bound in bytes the library makes a queue of 8 MiB, which is much of a short read's cost.
	return jetstream.PullMaxMessages(fewLarge)
}

func (r *cursor) open(ctx context.Context) (consumer jetstream.Consumer, err error) {
	if r.check != nil {
		if err := r.check(ctx); err != nil {
			return nil, err
		}
	}
	config := jetstream.OrderedConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       r.last + 1,
		InactiveThreshold: consumerLifetime,
		// The library's own retries take no notice of a context.
		MaxResetAttempts: 1,
	}
	if r.subject != everyCommit { // Even a filter that matches everything slows the server down.
		config.FilterSubjects = []string{r.subject}
	}
	if r.last == 0 && !r.since.IsZero() {
		config.DeliverPolicy, config.OptStartSeq, config.OptStartTime = jetstream.DeliverByStartTimePolicy, 0, &r.since
	}
	err = r.client.retry(ctx, func(ctx context.Context) error {
		// The name is random, since whoever knows it can fetch from the consumer. Each try takes a new name,
		// since a cluster keeps a name on the server that it first chose, even if that server has just been lost.
		config.NamePrefix = rand.Text()
		consumer, err = r.client.js.OrderedConsumer(ctx, r.stream, config)
		return err
	})
	return consumer, err
}

func (c *Client) untilReconnection(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	reconnected := c.conn.StatusChanged(nats.CONNECTED)
	go func() {
		defer c.conn.RemoveStatusListener(reconnected)
		select {
		case <-reconnected:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
