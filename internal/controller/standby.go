package controller

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/durable"
	"github.com/cellactor/cellactor/internal/lease"
	"github.com/cellactor/cellactor/internal/provider/local"
)

// ErrDown ends the Start of a standby whose cluster has been taken down.
var ErrDown = lease.ErrDown

// MayPass reports whether the Start of a cluster's controller is worth another try.
func MayPass(err error) bool {
	if refusal, is := errors.AsType[*jetstream.APIError](err); is {
		// A cluster that has yet to hear from all of its servers has no peers for three replicas.
		const noPeers jetstream.ErrorCode = 10005
		// A stream that another controller is creating is neither there nor free.
		return refusal.Code == http.StatusServiceUnavailable || refusal.ErrorCode == noPeers || refusal.ErrorCode == jetstream.JSErrCodeStreamNotFound
	}
	_, onTheWay := errors.AsType[*net.OpError](err)
	return onTheWay || slices.ContainsFunc([]error{
		lease.ErrLost, context.DeadlineExceeded, io.EOF, nats.ErrNoServers, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrReconnectBufExceeded,
		nats.ErrConnectionClosed, nats.ErrConnectionReconnecting, nats.ErrDisconnected, jetstream.ErrJetStreamNotEnabled, jetstream.ErrNoStreamResponse,
		jetstream.ErrOrderedConsumerReset, jetstream.ErrMsgIteratorClosed, jetstream.ErrNoHeartbeat,
	}, func(passing error) bool { return errors.Is(err, passing) })
}

// Deposed is closed when another controller has taken over. This one should then be stopped, and started again.
func (c *Controller) Deposed() <-chan struct{} { return c.deposed }

// active reports whether this is the only controller that can be.
func (c *Controller) active() bool { return c.NATS == "" || c.lease != nil && c.lease.Valid() }

func (c *Controller) openLease(ctx context.Context) (err error) {
	hostname, _ := os.Hostname() // It is only for people to read.
	c.lease, err = lease.Open(ctx, c.js, c.bus.Replicas(), lease.Claim{Holder: fmt.Sprintf("%s/%d/%s", hostname, os.Getpid(), rand.Text()[:6]), Site: c.site()})
	return err
}

// site is what a standby must have in common with the active controller, to find its cells and open its secrets.
func (c *Controller) site() map[string]string {
	fingerprint := func(secret []byte) string {
		sum := sha256.Sum256(append([]byte("cellactor site "), bytes.TrimSpace(secret)...))
		return hex.EncodeToString(sum[:8])
	}
	secretsKey, _ := os.ReadFile(c.secretsKey()) // The vault has just read it.
	site := map[string]string{"provider": c.Config.Provider, "join key": fingerprint(c.joinSecret), "key of the secrets": fingerprint(secretsKey)}
	if c.Config.Provider == local.Name {
		hostname, _ := os.Hostname()
		site["machine or data directory, where local cells are"] = hostname + ":" + string(c.Dir)
	}
	return site
}

// standBy follows the log until this controller has the lease, and has read all that came before that.
func (c *Controller) standBy(ctx context.Context) error {
	if c.lease == nil {
		return nil
	}
	if err := durable.WriteFile(c.Dir.Servers(), []byte(c.NATS+"\n")); err != nil {
		return err
	}
	if err := c.noteAddress(); err != nil {
		return err
	}
	takeIn, stopMarking := c.markWhileStanding()
	defer stopMarking()
	stopFollowing := c.shadow(ctx, takeIn)
	c.standing.Store(true)
	err := c.lease.Acquire(ctx, c.standBehind)
	c.standing.Store(false)
	if stopFollowing(); err != nil {
		return err
	}
	c.keepLease()
	c.fleet.TakeOver(time.Now())
	return c.catchUp(ctx)
}

// shadow follows the log as well as it can; what it misses is caught up on. Its stop does not
// wait for the consumer, which takes seconds to give up on a server that has been lost.
func (c *Controller) shadow(ctx context.Context, takeIn func(events.Record) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var taking sync.Mutex
	after := c.reading.Last
	visit := func(record events.Record) error {
		taking.Lock()
		defer taking.Unlock()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err := takeIn(record)
		if err == nil {
			after = record.Seq
		}
		return err
	}
	go func() {
		for pause := time.Duration(0); backoff.Sleep(ctx, pause); pause = time.Second {
			_ = c.events.Follow(ctx, after, visit)
		}
	}()
	return func() {
		taking.Lock()
		defer taking.Unlock()
		cancel()
	}
}

func (c *Controller) standBehind(active lease.Claim) error {
	own := c.site()
	for _, what := range slices.Sorted(maps.Keys(own)) {
		if theirs, has := active.Site[what]; has && theirs != own[what] {
			return fmt.Errorf("this controller cannot stand in for %s, which has another %s: %s, not %s", active.Holder, what, theirs, own[what])
		}
	}
	c.Log.Info("standing by", "active", active.Holder)
	return nil
}

// catchUp waits out an election of the log's stream, which may come later than the lease's.
func (c *Controller) catchUp(ctx context.Context) error {
	for {
		err := c.events.CatchUp(ctx, c.reading.Last, c.takeIn)
		if err == nil || !MayPass(err) || !backoff.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
		select {
		case <-c.deposed:
			return lease.ErrLost
		default:
		}
	}
}

// keepLease lets go only after the actors have stopped, which Stop does first.
func (c *Controller) keepLease() {
	ctx, stop := context.WithCancel(c.life)
	var keeper sync.WaitGroup
	keeper.Go(func() {
		lapsed := func() {
			if (observer{c}).running() {
				c.linkChanged()
			}
		}
		if errors.Is(c.lease.Keep(ctx, lapsed), lease.ErrLost) {
			close(c.deposed)
		}
	})
	c.undo = append(c.undo, func() {
		stop()
		keeper.Wait()
		select {
		case <-c.Drained():
			c.lease.Release(true)
		default:
			c.lease.Release(false)
		}
	})
}
