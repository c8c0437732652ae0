package gateway

import (
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/output/logtail"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider"
)

// stuckReader is a provider whose disk does not answer.
type stuckReader struct {
	provider.NoCells
	until <-chan struct{}
}

func (s stuckReader) AgentLog(string) string { <-s.until; return "" }

func TestALostCellsLogIsBoundedAndHoldsNothingUp(t *testing.T) {
	store, err := output.OpenStore(t.Context(), natstest.Start(t, t.TempDir()).JS, 1, time.Hour)
	testbed.Must(t, err)
	c := &Cells{Store: new(readmodel.NewStore()), Heartbeat: time.Second}
	for _, log := range []string{"old\n", strings.Repeat("noise\n", 100_000) + "last\n", ""} {
		if passed := c.keepLog(protocol.Heartbeat{Log: log}, c.peerOf("cell")); passed.Log != "" || len(c.peerOf("cell").log) > logtail.MaxBytes {
			t.Error("a log is passed on to the actors, or kept whole")
		}
	}
	for range 2 {
		testbed.Must(t, c.SaveLog(t.Context(), store, provider.NoCells{}, "cell"))
		c.peers = nil // A repeat by the next controller overwrites nothing.
	}
	if text, err := store.Message(t.Context(), output.AgentLogSubject("cell")); err != nil || !strings.HasSuffix(text, "noise\nlast\n") {
		t.Errorf("got %q, %v", text, err)
	}
	if c.SaveLog(t.Context(), store, stuckReader{until: t.Context().Done()}, "other") == nil {
		t.Error("a log that cannot be read was saved")
	}
}
