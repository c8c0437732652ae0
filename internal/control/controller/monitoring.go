package controller

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cellactor/cellactor/internal/control/metrics"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// MetricsURL is empty unless the options have a MetricsListen.
func (c *Controller) MetricsURL() string { return c.metricsURL }

// monitor starts before the replay, so that a long one does not look like a dead controller.
func (c *Controller) monitor(ctx context.Context) error {
	if c.MetricsListen == "" {
		return nil
	}
	isActive := func() bool { return c.serving.Load() && c.active() }
	url, stop, err := c.metrics.Serve(ctx, c.MetricsListen, metrics.Probes{Active: isActive, Health: c.health, Readiness: c.readiness})
	if err == nil {
		c.metricsURL = url
		c.onStop(stop)
	}
	return err
}

// health fails while the embedded server's log cannot be read or written.
func (c *Controller) health(ctx context.Context) error {
	if !c.serving.Load() || c.NATS != "" {
		return nil
	}
	if err := c.disk.Unwritable(); err != nil {
		return err
	}
	_, err := c.events.Last(ctx)
	return err
}

// readiness says why a new pod would not be taken, if so.
func (c *Controller) readiness(ctx context.Context) error {
	switch {
	case c.standing.Load():
		return errors.New("the controller is standing by")
	case !c.serving.Load():
		return errors.New("the controller is replaying its log")
	case !c.active():
		return errors.New("the controller cannot renew its lease")
	case c.Paused():
		return errors.New("the controller is paused after a restore")
	}
	return cmp.Or(c.health(ctx), c.closed())
}

func (c *Controller) census() metrics.Census {
	return metrics.Census{Store: &c.store, Paused: c.Paused, Log: func() (bytes, room uint64, err error) {
		ctx, cancel := context.WithTimeout(c.life, metrics.Timeout)
		defer cancel()
		bytes, logErr := c.events.Bytes(ctx)
		space, diskErr := c.bus.Space()
		return bytes, uint64(max(space.RoomForNew(), 0)), errors.Join(logErr, diskErr)
	}}
}

func (c *Controller) measured(next Outside) Outside {
	return func(ctx context.Context, request reactor.Request) (reactor.Result, error) {
		began := time.Now()
		result, err := next(ctx, request)
		c.metrics.Call(request.Message, time.Since(began), err)
		return result, err
	}
}
