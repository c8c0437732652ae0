package natsserver

import (
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func TestOldAndLoneServersAreUnfit(t *testing.T) {
	synced := &server.JSInfo{Config: server.JetStreamConfig{SyncAlways: true}}
	for info, want := range map[[2]string]string{
		{server.VERSION, "c"}: "", {"3.0.0-beta", "c"}: "", {"2.9.25", "c"}: "must have 2.15.0",
		{"", "c"}: "must have 2.15.0", {server.VERSION, ""}: "in no cluster",
	} {
		if got := unfit(report[server.JSInfo]{server.ServerInfo{Version: info[0], Cluster: info[1]}, synced}); (got == "") != (want == "") ||
			!strings.Contains(got, want) {
			t.Errorf("%v gives %q, want %q", info, got, want)
		}
	}
}
