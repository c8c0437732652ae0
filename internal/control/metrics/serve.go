package metrics

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Timeout bounds a scrape or a probe.
const Timeout = 10 * time.Second

const maxScrapes = 4

// Probes say how the controller is. Each error is a reason for a 503.
type Probes struct {
	Active            func() bool
	Health, Readiness func(context.Context) error
}

// Serve answers /metrics, /healthz and /readyz until stop, and gives the URL of the first.
func (m *Metrics) Serve(ctx context.Context, address string, probes Probes) (url string, stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return "", nil, fmt.Errorf("--metrics-listen: %w", err)
	}
	active := prometheus.GaugeOpts{Name: "cellactor_active", Help: "1 while this controller serves commands."}
	m.Registry.MustRegister(prometheus.NewGaugeFunc(active, func() float64 { return count(probes.Active()) }))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(m.Registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	routes.Handle("GET /healthz", probe(probes.Health))
	routes.Handle("GET /readyz", probe(probes.Readiness))
	server := &http.Server{Handler: routes, ReadTimeout: Timeout, WriteTimeout: 2 * Timeout}
	go server.Serve(listener) //nolint:errcheck // It ends when it is closed.
	return "http://" + listener.Addr().String() + "/metrics", func() { _ = server.Close() }, nil
}

func probe(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithTimeout(request.Context(), Timeout)
		defer cancel()
		if err := check(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	}
}
