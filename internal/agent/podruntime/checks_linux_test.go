package podruntime_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func script(text string) *corev1.ExecAction {
	return &corev1.ExecAction{Command: []string{"sh", "-c", text}}
}

func (b *bench) awaitFailure(check events.Check) (failure events.CheckFailed) {
	b.Helper()
	testbed.Eventually(b.T, "the "+string(check)+" has failed", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		at := slices.IndexFunc(b.notes.Failures, func(f events.CheckFailed) bool { return f.Check == check })
		if at >= 0 {
			failure = b.notes.Failures[at]
		}
		return at >= 0
	})
	return failure
}

func TestAProbeThatKeepsFailingIsReportedRarelyAndInBrief(t *testing.T) {
	t.Parallel()
	b := newBench(t, func(o *podruntime.Options) { o.FirstBackOff = time.Hour })
	c := b.shell("main", "sleep 1000")
	c.ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 60, FailureThreshold: 1, SuccessThreshold: 1}
	c.ReadinessProbe.Exec = script("echo >>/tries; echo first; seq 100000; exit 3")
	b.run(never, c)
	b.awaitFailure(events.ReadinessProbe)
	b.mustExec(`until [ "$(wc -l </tries)" -ge 3 ]; do usleep 100000; done`)
	failure := b.awaitFailure(events.ReadinessProbe)
	if failure.Count != 1 || failure.Stops || len(failure.Output) > 2<<10 || !strings.Contains(failure.Output, "exited with 3: first\n1\n") {
		t.Errorf("got %+v", failure)
	}
}

func TestAHooksDaemonCanGoOnPrinting(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	c := b.shell("main", "until [ -e /printed ]; do usleep 100000; done")
	c.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: script("(sleep 2; seq 100000 && touch /printed) &")}}
	b.run(never, c)
	b.awaitSummary("Succeeded Completed:0")
}

func TestAFailedPreStopHookIsReported(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	c := b.shell("main", "trap 'exit 0' TERM; sleep 1000 & wait")
	c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: script("echo busy >&2; exit 1")}}
	b.run(never, c)
	b.awaitSummary("Running running")
	b.runtime.Stop(b.workload.Claim, time.Minute)
	wantContains(t, b.awaitFailure(events.PreStopHook).Output, "busy")
}
