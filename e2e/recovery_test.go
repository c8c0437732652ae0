//go:build e2e && linux

package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// BenchmarkRecovery measures the time from a signal to a cell's agent until its
// Always pod is Running on a new cell, with default settings. The signal comes
// soon after a heartbeat, which is close to the worst moment.
func BenchmarkRecovery(b *testing.B) {
	for _, fault := range []struct {
		name   string
		signal syscall.Signal
	}{{"kill", syscall.SIGKILL}, {"freeze", syscall.SIGSTOP}} {
		b.Run(fault.name, func(b *testing.B) {
			s := newSite(b)
			s.up()
			var total, worst time.Duration
			for i := 0; b.Loop(); i++ {
				web := s.startCounter(fmt.Sprint("web-", i))
				agent := s.agentOf(web.node)
				began := time.Now()
				testbed.Must(b, agent.Signal(fault.signal))
				web.awaitMove()
				took := time.Since(began)
				total, worst = total+took, max(worst, took)
				s.run("delete", "pod", web.name).ok()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(total.Seconds()/float64(b.N), "mean-s")
			b.ReportMetric(worst.Seconds(), "worst-s")
		})
	}
}
