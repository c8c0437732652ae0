package controller

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cellactor/cellactor/internal/metrics"
	"github.com/cellactor/cellactor/internal/reactor"
)

const (
	monitoringTimeout = 10 * time.Second
	maxScrapes        = 4
)

// MetricsURL is empty unless the options have a MetricsListen.
func (c *Controller) MetricsURL() string { return c.metricsURL }

// monitor starts before the replay, so that a long one does not look like a dead controller.
func (c *Controller) monitor(ctx context.Context) error {
	if c.MetricsListen == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.MetricsListen)
	if err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	c.metrics.Registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "cellactor_active", Help: "1 while this controller serves commands."}, func() float64 {
		if c.serving.Load() && c.active() {
			return 1
		}
		return 0
	}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(c.metrics.Registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	routes.Handle("GET /healthz", probe(c.health))
	routes.Handle("GET /readyz", probe(c.readiness))
	server := &http.Server{Handler: routes, ReadTimeout: monitoringTimeout, WriteTimeout: 2 * monitoringTimeout}
	go server.Serve(listener) //nolint:errcheck // It ends when it is closed.
	c.metricsURL, c.undo = "http://"+listener.Addr().String()+"/metrics", append(c.undo, func() { _ = server.Close() })
	return nil
}

func probe(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithTimeout(request.Context(), monitoringTimeout)
		defer cancel()
		if err := check(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	}
}

// health fails only for what a restart could mend.
func (c *Controller) health(ctx context.Context) error {
	if !c.serving.Load() || c.NATS != "" {
		return nil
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
	return errors.Join(c.health(ctx), c.closed())
}

func (c *Controller) census() metrics.Census {
	return metrics.Census{Store: &c.store, Paused: c.Paused, Log: func() (bytes, room uint64, err error) {
		ctx, cancel := context.WithTimeout(c.life, monitoringTimeout)
		defer cancel()
		bytes, logErr := c.events.Bytes(ctx)
		free, diskErr := c.bus.Room()
		return bytes, max(free, podReserve) - podReserve, errors.Join(logErr, diskErr)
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
