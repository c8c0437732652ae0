package kubelet_test

import (
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/kube/kubelet"
)

func TestPullMessages(t *testing.T) {
	for want, got := range map[string]string{
		`Pulling image "app"`: kubelet.PullMessage("app", 0, 0, 0),
		`Pulling image "app": 25% downloaded (1,000,001 of 4,000,000 bytes)`: kubelet.PullMessage("app", 1_000_001, 0, 4_000_000),
		`Pulling image "app": 10% unpacked (100 of 1,000 bytes)`:             kubelet.PullMessage("app", 1000, 100, 1000),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPullReportsThinOutAndBeatTheDeadline(t *testing.T) {
	for _, c := range []struct {
		reports        int
		deadline, want time.Duration
	}{{0, 0, 2 * time.Second}, {2, time.Hour, 8 * time.Second}, {1000, time.Hour, 30 * time.Second}, {9, 4 * time.Second, time.Second}} {
		if got := kubelet.PullReportDelay(c.reports, c.deadline); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
