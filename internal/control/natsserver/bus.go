// Package natsserver is the NATS server, embedded or a cluster, and the rules on who may say what.
package natsserver

import (
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/cellactor/cellactor/internal/system/disk"
)

// MaxPayload has room for the largest pod together with its status.
const MaxPayload = 2 << 20

// A Bus is a controller's hold on its servers.
type Bus struct {
	servers
	// Users and Active, if they are set, are so before anything is served.
	Users Users
	// Active reports whether this controller may answer. If not, it leaves that to another.
	Active func() bool

	keys       Keys
	log        *slog.Logger
	applicants applicants
	logins     logins
}

// servers is what differs between the embedded server and a cluster.
type servers interface {
	// URL is where clients on this machine connect.
	URL() string
	// Replicas is how many copies a stream has.
	Replicas() int
	// Space is that of the store's disk, and in a cluster the limit of the fullest server.
	Space() (disk.Space, error)
	Stop()

	dial(...nats.Option) (*nats.Conn, error)
	// isClosed may say no of a connection that is.
	isClosed(connection) bool
	close(connection)
}

// A connection is a client's, by its server's ID and its own there.
type connection struct {
	server string
	id     uint64
}

func newBus(keys Keys, log *slog.Logger) *Bus {
	b := &Bus{keys: keys, log: log, Active: func() bool { return true }}
	b.applicants.byConnection, b.logins.byKey = map[connection]*applicant{}, map[string][]login{}
	return b
}

// Connect gives a connection with the controller's rights.
func (b *Bus) Connect(options ...nats.Option) (*nats.Conn, error) {
	return b.connectAs(b.keys.Controller, options...)
}

func (b *Bus) connectAs(key nkeys.KeyPair, options ...nats.Option) (*nats.Conn, error) {
	public, err := key.PublicKey()
	if err != nil {
		return nil, err
	}
	return b.dial(append([]nats.Option{
		nats.Name("controller"), nats.Nkey(public, key.Sign), nats.MaxReconnects(-1), nats.ReconnectWait(50 * time.Millisecond),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { b.log.Warn("NATS reports an error", "error", err) }),
	}, options...)...)
}
