// Package natstest runs the real embedded server for a test.
package natstest

import (
	"log/slog"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/cellactor/cellactor/internal/control/natsserver"
)

// A Server stops when its test ends.
type Server struct {
	*natsserver.Bus
	// Conn and JS have the controller's rights.
	Conn  *nats.Conn
	JS    jetstream.JetStream
	Admin nkeys.KeyPair
}

// Start runs a server on a free port, with its store in dir.
func Start(t testing.TB, dir string) *Server {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	admin, err := nkeys.CreateUser()
	must(err)
	public, err := admin.PublicKey()
	must(err)
	b, err := natsserver.Start(natsserver.Options{Listen: "127.0.0.1:0", StoreDir: dir, AdminKey: public, Log: slog.New(slog.DiscardHandler)})
	must(err)
	t.Cleanup(b.Stop)
	conn, err := b.Connect()
	must(err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(err)
	return &Server{Bus: b, Conn: conn, JS: js, Admin: admin}
}
