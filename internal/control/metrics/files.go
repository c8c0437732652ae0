package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/cellactor/cellactor/commands"
)

// WatchFiles adds the file store's metrics, and gives the function that counts a refusal.
func (m *Metrics) WatchFiles(stored func() int64) (refused func(commands.Code)) {
	with := promauto.With(m.Registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "cellactor_files_bytes", Help: "What the file store holds, as it counts against files.maxTotal.",
	}, func() float64 { return float64(stored()) })
	refusals := with.NewCounterVec(prometheus.CounterOpts{
		Name: "cellactor_files_refusals_total", Help: "Requests that the file store has refused.",
	}, []string{"code"})
	refusals.WithLabelValues(string(commands.TooLarge)) // An alert on a full store needs the series from the start.
	return func(code commands.Code) { refusals.WithLabelValues(string(code)).Inc() }
}
