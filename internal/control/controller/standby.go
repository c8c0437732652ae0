package controller

import (
	"context"
	"errors"
	"os"
	"path"
	"time"

	"github.com/cellactor/cellactor/internal/control/election"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/system/durable"
	"github.com/cellactor/cellactor/internal/system/streams"
)

// ErrDown ends the Start of a standby whose cluster has been taken down.
var ErrDown = election.ErrDown

// IsRetryable reports whether the Start of a cluster's controller is worth another try.
func IsRetryable(err error) bool { return errors.Is(err, election.ErrLost) || streams.IsRetryable(err) }

// Deposed is closed when another controller has taken over. This one should then be stopped, and started again.
func (c *Controller) Deposed() <-chan struct{} { return c.deposed }

// active reports whether this is the only controller that can be.
func (c *Controller) active() bool { return c.NATS == "" || c.lease != nil && c.lease.Valid() }

func (c *Controller) openLease(ctx context.Context) (err error) {
	if c.NATS == "" {
		return nil
	}
	// A standby needs these in common with the active controller, to find its cells and open its secrets.
	secretsKey, _ := os.ReadFile(c.secretsKey()) // The vault has just read it.
	site := map[string]string{
		"provider": c.Config.Provider, "join key": election.Fingerprint(c.joinSecret), "key of the secrets": election.Fingerprint(secretsKey),
	}
	site["place of the files"] = "JetStream"
	if s3 := c.Config.Files.S3; s3 != nil {
		site["place of the files"] = "s3://" + path.Join(s3.Bucket, s3.Prefix)
	}
	if c.cells.Provider.Traits().SharesMachine {
		hostname, _ := os.Hostname()
		site["machine or data directory, where "+c.Config.Provider+" cells are"] = hostname + ":" + string(c.Dir)
	}
	ctx, cancel := context.WithTimeout(ctx, streamsWithin)
	defer cancel()
	c.lease, err = election.Open(ctx, c.js, c.bus.Replicas(), election.NewClaim(site))
	return err
}

// standBy follows the log until this controller has the lease, and has read all that came before that.
func (c *Controller) standBy(ctx context.Context) error {
	if c.lease == nil {
		return nil
	}
	if err := errors.Join(durable.WriteLine(c.Dir.Servers(), c.NATS), c.noteAddress()); err != nil {
		return err
	}
	stopShadowing := c.history.Shadow(c.life, !c.Config.Driver().Ephemeral)
	c.standing.Store(true)
	err := c.lease.StandBy(ctx, c.Log)
	c.standing.Store(false)
	if err == nil {
		c.keepLease()
	}
	stopShadowing()
	if err != nil {
		return err
	}
	c.registry.TakeOver(time.Now())
	// The log's stream may elect its leader later than the lease's stream has.
	for {
		err := c.history.CatchUp(ctx)
		if !IsRetryable(err) || !backoff.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
		if isClosed(c.deposed) {
			return election.ErrLost
		}
	}
}

// keepLease lets go only after the actors have stopped, which Stop does first.
func (c *Controller) keepLease() {
	c.onStop(func() { c.lease.Release(isClosed(c.drained)) })
	c.inBackground(func(ctx context.Context) {
		if errors.Is(c.lease.Keep(ctx, c.linkChanged), election.ErrLost) {
			close(c.deposed)
		}
	})
}
