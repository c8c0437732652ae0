package controllertest

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/control/natsserver"
	"github.com/cellactor/cellactor/internal/control/natsserver/clusterconfig"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// A Cluster is three real NATS servers in this process, as cluster-config describes them.
type Cluster struct {
	t   testing.TB
	out string
	// Options are those of a controller of it, with fake cells.
	Options controller.Options
	Servers []*server.Server
}

// StartCluster calls adjust, if it is not nil, with each server's settings.
func StartCluster(t testing.TB, adjust func(*server.Options)) *Cluster {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a loopback address for each server")
	}
	c := &Cluster{t: t, out: t.TempDir(), Options: Options(t)}
	network := fmt.Sprintf("127.%d.%d", 1+rand.IntN(250), rand.IntN(250))
	url, err := clusterconfig.Write(clusterconfig.Options{
		Dir: c.Options.Dir, Out: c.out, Servers: fmt.Sprintf("%s.1:14222,%[1]s.2:14222,%[1]s.3:14222", network),
	})
	testbed.Must(t, err)
	c.Options.NATS = url
	for i := range natsserver.Replicas {
		settings, err := server.ProcessConfigFile(filepath.Join(c.out, fmt.Sprint("nats-", i+1), "nats.conf"))
		testbed.Must(t, err)
		settings.NoSigs, settings.NoLog = true, true
		if adjust != nil {
			adjust(settings)
		}
		s, err := server.NewServer(settings)
		testbed.Must(t, err)
		s.Start()
		t.Cleanup(func() {
			s.Shutdown()
			s.WaitForShutdown()
		})
		c.Servers = append(c.Servers, s)
	}
	testbed.Eventually(t, "the cluster has formed", func() bool {
		return slices.ContainsFunc(c.Servers, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == natsserver.Replicas })
	})
	return c
}

// CA is the file that verifies the servers.
func (c *Cluster) CA() string { return filepath.Join(c.out, "controller", "ca.pem") }

// JetStream has the controller's rights.
func (c *Cluster) JetStream() jetstream.JetStream {
	c.t.Helper()
	key, err := nats.NkeyOptionFromSeed(c.Options.Dir.ControllerKey())
	testbed.Must(c.t, err)
	conn, err := nats.Connect(c.Options.NATS, key, nats.RootCAs(c.CA()))
	testbed.Must(c.t, err)
	c.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	testbed.Must(c.t, err)
	return js
}
