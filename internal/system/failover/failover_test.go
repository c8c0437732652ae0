package failover_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/failover"
)

func TestAUserHearsWhetherTheirServerIsAlone(t *testing.T) {
	cluster := controllertest.StartCluster(t, nil)
	key, err := nats.NkeyOptionFromSeed(cluster.Options.Dir.AdminKey())
	testbed.Must(t, err)
	conn, err := nats.Connect(cluster.Options.NATS, key, nats.RootCAs(cluster.CA()),
		nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond))
	testbed.Must(t, err)
	defer conn.Close()

	var others []*server.Server
	for _, s := range cluster.Servers {
		if s.ID() != conn.ConnectedServerId() {
			others = append(others, s)
		}
	}
	others[0].Shutdown()
	testbed.Eventually(t, "two servers answer", func() bool { return failover.HasPeer(conn) })
	others[1].Shutdown()
	watch := failover.Watch{Conn: conn, After: time.Hour, ChecksPeers: true}
	testbed.Eventually(t, "it has left its server", func() bool {
		watch.Unanswered(time.Now())
		return conn.Stats().Reconnects > 0
	})
}
