package client

import (
	"context"
	"errors"
	"iter"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const feedCapacity = 8192

// If a controller dies between a commit and its state message, a client cannot notice the lost
// message. So a feed also reads its objects again at these intervals.
const (
	resyncOne  = 2 * time.Second
	resyncMany = 30 * time.Second
)

// errStop unwinds an iterator whose caller has left the loop.
var errStop = errors.New("iteration stopped")

// A feed buffers state messages, which NATS delivers at most once.
type feed struct {
	messages chan []byte
	// stale is signalled when a message may have been lost.
	stale chan struct{}
}

// A follower keeps up with some objects.
type follower interface {
	// sync reads the objects afresh.
	sync(ctx context.Context) error
	// hear takes a state message, which may be older than the last sync.
	hear(ctx context.Context, message []byte) error
}

// follow subscribes, syncs, and syncs again whenever it may have missed
// something. It returns only with an error.
func (c *Client) follow(ctx context.Context, subject string, resync time.Duration, who follower) error {
	f := &feed{messages: make(chan []byte, feedCapacity), stale: make(chan struct{}, 1)}
	c.mu.Lock()
	c.feeds[f] = struct{}{}
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.feeds, f)
	}()
	subscription, err := c.conn.Subscribe(subject, f.receive)
	if err != nil {
		return err
	}
	defer subscription.Unsubscribe() //nolint:errcheck // It fails only if the connection has closed, which ends it too.

	if err := who.sync(ctx); err != nil {
		return err
	}
	ticker := time.NewTicker(resync)
	defer ticker.Stop()
	for err == nil {
		select {
		case message := <-f.messages:
			err = who.hear(ctx, message)
		case <-f.stale:
			err = who.sync(ctx)
		case <-ticker.C:
			f.markStale()
		case <-ctx.Done():
			err = ctx.Err()
		}
		if errors.Is(err, ErrNoController) && ctx.Err() == nil {
			err = nil
			f.markStale()
		}
	}
	return err
}

func (f *feed) receive(message *nats.Msg) {
	select {
	case f.messages <- message.Data:
	default:
		f.markStale()
	}
}

func (f *feed) markStale() {
	select {
	case f.stale <- struct{}{}:
	default:
	}
}

func (c *Client) markFeedsStale() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for f := range c.feeds {
		f.markStale()
	}
}

// seqOf gives the place in the log of an object's last commit.
func seqOf(object metav1.Object) uint64 {
	seq, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64) // A version that cannot be parsed counts as the oldest.
	return seq
}

// iterate turns a function that emits items into an iterator. An error from run is yielded last, unless the caller has left the loop.
func iterate[T any](run func(emit func(T) error) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		err := run(func(item T) error {
			if !yield(item, nil) {
				return errStop
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStop) {
			var none T
			yield(none, err)
		}
	}
}
