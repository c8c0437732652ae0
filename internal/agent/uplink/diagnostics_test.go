package uplink

import (
	"encoding/json"
	"log/slog"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestALogIsSentOnlyWhenTheControllerMayLackIt(t *testing.T) {
	conn, heard, log := natstest.Start(t, t.TempDir()).Conn, make(chan protocol.Heartbeat, 1), ""
	_, err := conn.Subscribe(agentrpc.Subject("cell", agentrpc.FromAgent, "heartbeat"), func(msg *nats.Msg) {
		var beat protocol.Heartbeat
		agentrpc.Replier(msg)(nil, json.Unmarshal(msg.Data, &beat))
		heard <- beat
	})
	testbed.Must(t, err)
	u := New(conn, slog.Default())
	defer u.Close()
	u.sent.Diagnostics = Diagnostics{PeakMemory: func() int64 { return 7 }, Log: func() string { return log }}
	step := func(written, want string) {
		t.Helper()
		log += written
		testbed.Must(t, u.beat(t.Context(), protocol.Heartbeat{Node: "cell"}))
		if beat := <-heard; beat.Log != want || beat.PeakMemory != 7 {
			t.Errorf("got %+v, want the log %q", beat, want)
		}
	}
	step("a\n", "a\n")
	step("", "")
	step("b\n", "a\nb\n")
	u.onDisconnect(nil, nil)
	step("", "a\nb\n")
	step("", "")
}
