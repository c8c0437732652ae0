// Package metrics is what a controller tells Prometheus.
package metrics

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/system/program"
)

// Metrics count what happens. What is so at a moment is read at each scrape, by a Census.
type Metrics struct {
	Registry *prometheus.Registry

	stages, appends, calls              *prometheus.HistogramVec
	finished, actorRestarts             *prometheus.CounterVec
	jobsFinished, scheduledTimes        *prometheus.CounterVec
	containerRestarts, dispatchFailures prometheus.Counter

	mu sync.Mutex
	// entered has when each pod came to its stage, if that was seen.
	entered map[events.Key]time.Time
}

// New makes a set with a registry of its own.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	with.NewCounterFunc(prometheus.CounterOpts{
		Name: "cellactor_log_lines_dropped_total", Help: "Lines that were dropped because nobody read the controller's standard error.",
	}, func() float64 { return float64(program.DroppedLines()) })
	histogram := func(name, help string, least, most float64, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{
			Name: name, Help: help, Buckets: prometheus.ExponentialBucketsRange(least, most, 16),
		}, labels)
	}
	// An alert on the first failure needs its series from the start.
	counter := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			vector.WithLabelValues(value)
		}
		return vector
	}
	return &Metrics{
		Registry: registry, entered: map[events.Key]time.Time{},
		stages:  histogram("cellactor_pod_stage_seconds", "How long pods stayed in a stage that they have left.", 0.002, 65536, "stage"),
		appends: histogram("cellactor_append_seconds", "How long an append to the log took, disk sync included.", 0.00025, 8.192, "outcome"),
		calls: histogram("cellactor_provider_call_seconds", "How long a call to the provider took, waits for its rate limits included.",
			0.004, 131.072, "call", "outcome"),
		finished: with.NewCounterVec(prometheus.CounterOpts{
			Name: "cellactor_pods_finished_total", Help: "Pods that got their final phase."}, []string{"phase"}),
		jobsFinished: counter("cellactor_jobs_finished_total", "Jobs that have finished.", "verdict", "Complete", "Failed"),
		scheduledTimes: counter("cellactor_scheduled_times_total", "Scheduled times of CronJobs, by whether they got a Job.",
			"outcome", "started", "skipped"),
		actorRestarts: with.NewCounterVec(prometheus.CounterOpts{
			Name: "cellactor_actor_restarts_total", Help: "Actors that panicked and were restarted."}, []string{"kind"}),
		containerRestarts: with.NewCounter(prometheus.CounterOpts{
			Name: "cellactor_container_restarts_total", Help: "Containers that were started again, on the same node or another."}),
		dispatchFailures: with.NewCounter(prometheus.CounterOpts{
			Name: "cellactor_dispatch_failures_total", Help: "Failed dispatches, each of which is restarted unless its pod gives up."}),
	}
}

// Call counts one that has left the actors, if it is for the log or the provider.
func (m *Metrics) Call(message reactor.Message, took time.Duration, err error) {
	if _, appends := message.(entity.Append); appends {
		m.appends.WithLabelValues(appendOutcome(err)).Observe(took.Seconds())
	} else if message.To() == protocol.Provider {
		name := strings.TrimSuffix(strings.TrimSuffix(reflect.TypeOf(message).Name(), "s"), "Machine")
		m.calls.WithLabelValues(strings.ToLower(name), callOutcome(err)).Observe(took.Seconds())
	}
}

func appendOutcome(err error) string {
	switch {
	case err == nil:
		return "committed"
	case errors.Is(err, eventlog.ErrConflict):
		return "conflict"
	}
	return "unknown"
}

func callOutcome(err error) string {
	switch {
	case err == nil:
		return "OK"
	case errors.Is(err, context.Canceled):
		return "Canceled"
	}
	return string(fault.ClassOf(err))
}

// ActorRestarted counts one.
func (m *Metrics) ActorRestarted(address reactor.Address) {
	m.actorRestarts.WithLabelValues(string(address.Kind)).Inc()
}

// PodChanged takes a pod before and after a commit, with its state messages.
func (m *Metrics) PodChanged(before, after entity.Fold[pod.State], was, is commands.PodState) {
	if was.UID != is.UID {
		before, was = entity.Fold[pod.State]{}, commands.PodState{}
	}
	m.containerRestarts.Add(float64(max(0, is.Restarts-was.Restarts)))
	if failure := after.State.Attempt.Failure; failure != nil && failure != before.State.Attempt.Failure {
		m.dispatchFailures.Inc()
	}
	if after.State.Final != nil && before.State.Final == nil {
		m.finished.WithLabelValues(string(is.Phase)).Inc()
	}
	if was.Stage == is.Stage {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if since, seen := m.entered[after.Key]; seen && was.Stage != "" {
		m.stages.WithLabelValues(string(was.Stage)).Observe(after.Time.Sub(since).Seconds())
	}
	m.entered[after.Key] = after.Time
	if is.Stage == commands.StageFinished || is.Stage == commands.StageDeleted {
		delete(m.entered, after.Key)
	}
}
