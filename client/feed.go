package client

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const feedCapacity = 8192

// A controller that dies between a commit and its state message leaves no sign
// of the loss unless NATS dies too, so a feed also looks again now and then.
const (
	resyncOne  = 2 * time.Second
	resyncMany = 30 * time.Second
)

// errStop unwinds an iterator whose caller has left the loop.
var errStop = errors.New("iteration stopped")

// A feed hears state messages, which come at most once.
type feed struct {
	messages chan []byte
	// stale is signalled when a message may have been lost.
	stale chan struct{}
}

// A follower keeps up with some objects.
type follower interface {
	// sync reads them afresh.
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
	seq, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64) // Zero is older than any.
	return seq
}

// emitter adapts an iterator's yield to code that stops on an error.
func emitter[T any](yield func(T, error) bool) func(T) error {
	return func(item T) error {
		if !yield(item, nil) {
			return errStop
		}
		return nil
	}
}

// finish hands an iterator's last error to a caller that is still there.
func finish[T any](yield func(T, error) bool, err error) {
	if err != nil && !errors.Is(err, errStop) {
		var none T
		yield(none, err)
	}
}
