package client

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/streams"
)

const (
	consumerLifetime = time.Minute
	// fewMessages can be held in memory, whatever their size.
	fewMessages = 64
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
	// check, if set, says before each new consumer why the reading cannot go on.
	check func(context.Context) error
	// readAheadBytes, if set, bounds what a slow reader holds in memory, in place of fewMessages.
	readAheadBytes int
}

// errInterrupted says that a consumer broke, and a new one can go on.
var errInterrupted = errors.New("the consumer was interrupted")

// drain reads what the stream holds now.
func (r *cursor) drain(ctx context.Context) error {
	for {
		if err := r.consume(ctx, false); !errors.Is(err, errInterrupted) {
			return err
		}
	}
}

// follow reads until ctx ends, through any outage but one at the start.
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
	// The library would go on by itself after a reconnection, and past the check.
	connected, stop := r.client.untilReconnection(ctx)
	defer stop()
	consumer, err := r.open(ctx)
	if err != nil {
		return err
	}
	defer streams.Dismiss(ctx, r.client.js, consumer)
	name := consumer.CachedInfo().Name
	// Counting down keeps a busy writer from holding a drain for ever.
	pending := consumer.CachedInfo().NumPending
	if pending == 0 && !follow {
		return nil
	}
	var readAhead jetstream.PullMessagesOpt = jetstream.PullMaxMessages(fewMessages)
	// For a bound in bytes the library makes a queue of 8 MiB, which is much of a short read's cost.
	if r.readAheadBytes > 0 && (follow || pending > fewMessages) {
		readAhead = jetstream.PullMaxBytes(r.readAheadBytes)
	}
	messages, err := consumer.Messages(readAhead)
	if err != nil {
		return errInterrupted
	}
	defer messages.Stop()
	// What a drain still expects may be removed from the stream meanwhile.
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
		if pending--; !follow && (pending == 0 || meta.NumPending == 0) {
			return nil
		}
	}
	return ctx.Err()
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
	if r.subject != everyCommit { // The server pays for a filter, even one that takes all.
		config.FilterSubjects = []string{r.subject}
	}
	if r.last == 0 && !r.since.IsZero() {
		config.DeliverPolicy, config.OptStartSeq, config.OptStartTime = jetstream.DeliverByStartTimePolicy, 0, &r.since
	}
	err = r.client.retry(ctx, func(ctx context.Context) error {
		// Whoever can guess a name can fetch from it. Each try has its own, since a cluster
		// keeps a name on the server that it first chose, even if that has just been lost.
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
