package pod

import (
	"math"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
)

func TestAPodAddsUpWhatItsAttemptsCost(t *testing.T) {
	s, now := State{Pod: &corev1.Pod{}}, time.Unix(1, 0)
	after := func(wait time.Duration, event events.Event) {
		now = now.Add(wait)
		s = Rules{}.Evolve(s, event, events.Commit{Time: now})
	}
	after(time.Hour, events.NodeChosen{HourlyPrice: 2, BootMillis: (15 * time.Minute).Milliseconds()})
	after(time.Minute, events.Bound{})
	after(time.Hour, events.Unbound{})
	after(time.Hour, events.NodeChosen{HourlyPrice: 100}) // This node never grants the claim.
	after(time.Hour, events.Unbound{})
	after(time.Hour, events.NodeChosen{HourlyPrice: 1})
	after(0, events.Bound{})
	after(30*time.Minute, events.Unbound{})
	if math.Abs(s.Dollars-3) > 1e-9 {
		t.Errorf("it cost %v, want 3", s.Dollars)
	}
}
