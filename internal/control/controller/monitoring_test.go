package controller_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func (r *rig) fetch(route string) (status int, body string) {
	r.Helper()
	request, err := http.NewRequestWithContext(r.Context(), http.MethodGet,
		strings.TrimSuffix(r.controller.MetricsURL(), "/metrics")+route, nil)
	testbed.Must(r, err)
	response, err := http.DefaultClient.Do(request)
	testbed.Must(r, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testbed.Must(r, err)
	return response.StatusCode, string(text)
}

func (r *rig) wantMetrics(lines ...string) {
	r.Helper()
	_, scrape := r.fetch("/metrics")
	for _, line := range lines {
		if !strings.Contains(scrape, "\ncellactor_"+line) {
			r.Errorf("no line starts with %s", line)
		}
	}
	if problems, err := promlint.New(strings.NewReader(scrape)).Lint(); err != nil || len(problems) > 0 || r.Failed() {
		r.Fatalf("%v %v in:\n%s", err, problems, scrape)
	}
}

func TestMetricsAndHealthFollowTheController(t *testing.T) {
	r := start(t, func(o *setup) { o.MetricsListen = "127.0.0.1:0" })
	r.await(r.accept(commands.CreatePod, job("job")), commands.StageFinished)
	web := r.accept(commands.CreatePod, service("web"))
	r.accept(commands.DeleteNode, "name: "+r.await(web, commands.StageRunning).Spec.NodeName)
	testbed.Eventually(t, "web has moved", func() bool {
		return r.await(web, commands.StageRunning).Status.ContainerStatuses[0].RestartCount == 1
	})
	r.wantMetrics(
		"pods{phase=\"Running\"} 1\n", "pods{phase=\"Succeeded\"} 1\n", "pods{phase=\"Failed\"} 0\n",
		"pods_finished_total{phase=\"Succeeded\"} 1\n",
		"nodes{kind=\"cell\",stage=\"Claimed\"} 1\n", "cells_unpriced 1\n", "container_restarts_total 1\n",
		"dispatch_failures_total 0\n", "paused 0\n",
		"pod_stage_seconds_count{stage=\"Waiting\"} 3\n", "provider_call_seconds_count{call=\"terminate\",outcome=\"OK\"} 2\n",
		fmt.Sprintf("append_seconds_count{outcome=\"committed\"} %d\n", r.logLength()), "log_fullness_ratio ", "log_bytes ",
	)
	for _, route := range []string{"/healthz", "/readyz"} {
		if status, body := r.fetch(route); status != http.StatusOK {
			t.Errorf("%s gives %d: %s", route, status, body)
		}
	}

	r.moveTo(r.backUp())
	r.wantMetrics("paused 1\n", "pods{phase=\"Running\"} 1\n")
	alive, _ := r.fetch("/healthz")
	if ready, why := r.fetch("/readyz"); alive != http.StatusOK || ready != http.StatusServiceUnavailable || !strings.Contains(why, "paused") {
		t.Errorf("a paused controller gives %d, and %d: %s", alive, ready, why)
	}
}
