package natsserver

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/system/disk"
)

const (
	// maxStore lifts the server's own limit, at which it would refuse the
	// commits that end cells. The controller watches the disk instead.
	maxStore = 1 << 50
	// handshakeTimeout allows for a thousand cells that reconnect at once.
	handshakeTimeout = 10 * time.Second
	// startTimeout covers the check of a large store after a crash.
	startTimeout = 10 * time.Minute
)

// Options say where the server listens and stores, and who its admin is.
type Options struct {
	// Listen is a HOST:PORT. Port 0 takes any free one.
	Listen string
	// TLS is needed to listen beyond loopback, and clients must then use it.
	TLS      *tls.Config
	StoreDir string
	// Unsynced leaves it to the caller to sync the store, after Stop.
	Unsynced bool
	// AdminKey is a public nkey.
	AdminKey string
	// UserAccounts is 0 for all. A test with few users starts much sooner with fewer.
	UserAccounts int
	Log          *slog.Logger
}

type embedded struct {
	server   *server.Server
	logger   *serverLog
	storeDir string
	// jetStream is what the store is opened with again.
	jetStream server.JetStreamConfig
}

// Start starts the embedded server, which syncs every write before it acknowledges it.
func Start(options Options) (*Bus, error) {
	host, port, err := checkListen(options.Listen, options.TLS != nil)
	if err != nil {
		return nil, err
	}
	keys, settings, err := embeddedAccounts(options.AdminKey, cmp.Or(options.UserAccounts, access.MaxUsers))
	if err != nil {
		return nil, fmt.Errorf("configure NATS: %w", err)
	}
	e := embedded{storeDir: options.StoreDir}
	settings.ServerName, settings.Host, settings.Port, settings.NoSigs = "cellactor", host, port, true
	settings.JetStream, settings.StoreDir, settings.SyncAlways = true, options.StoreDir, !options.Unsynced
	settings.JetStreamMaxStore, settings.MaxPayload = maxStore, MaxPayload
	settings.JetStreamLimits.DefaultMaxConsumers = -1 // Each user has a limit instead.
	if options.TLS != nil {
		settings.TLSConfig, settings.TLSTimeout, settings.AllowNonTLS = options.TLS, handshakeTimeout.Seconds(), net.ParseIP(host).IsLoopback()
	}
	if e.server, err = server.NewServer(settings); err != nil {
		return nil, fmt.Errorf("configure NATS: %w", err)
	}
	logger := &serverLog{log: options.Log.With("part", "nats"), fatal: make(chan error, 1)}
	e.logger = logger
	e.server.SetLogger(logger, false, false)
	e.server.Start()
	for deadline := time.Now().Add(startTimeout); !e.server.ReadyForConnections(50 * time.Millisecond); {
		if len(logger.fatal) == 0 && time.Now().Before(deadline) {
			continue
		}
		e.Stop()
		logger.Fatalf("it was not ready within %s", startTimeout)
		return nil, fmt.Errorf("start NATS: %w", <-logger.fatal)
	}
	e.jetStream = *e.server.JetStreamConfig()
	e.jetStream.StoreDir = options.StoreDir // The server adds its own directory.
	b := newBus(keys, options.Log)
	b.servers = e
	return b, nil
}

// embeddedAccounts makes the controller's keys, which never leave this process and so are not stored.
func embeddedAccounts(admin string, users int) (keys Keys, settings *server.Options, err error) {
	var errs [2]error
	keys.Controller, errs[0] = nkeys.CreateUser()
	keys.Issuer, errs[1] = nkeys.CreateAccount()
	keys.Admin, err = admin, errors.Join(errs[:]...)
	if err != nil {
		return keys, nil, err
	}
	text, err := keys.accountsFor(users)
	if err != nil {
		return keys, nil, err
	}
	settings = &server.Options{}
	return keys, settings, settings.ProcessConfigString(text)
}

// Address is where the embedded server listens. It is not valid for a cluster.
func (b *Bus) Address() netip.AddrPort {
	e, isEmbedded := b.servers.(embedded)
	if !isEmbedded {
		return netip.AddrPort{}
	}
	address := e.server.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

func (e embedded) URL() string {
	switch address := e.server.Addr().(*net.TCPAddr); {
	case address.IP.IsLoopback():
		return "nats://" + address.String()
	case address.IP.IsUnspecified():
		return "tls://localhost:" + strconv.Itoa(address.Port)
	default:
		return "tls://" + address.String()
	}
}

func (embedded) Replicas() int { return 1 }

func (e embedded) Space() (disk.Space, error) { return disk.Stat(e.storeDir) }

func (e embedded) Stop() {
	e.server.Shutdown()
	e.server.WaitForShutdown()
}

func (e embedded) dial(options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect("", append(options, nats.InProcessServer(e.server))...)
}

func (e embedded) isClosed(c connection) bool { return e.server.GetClient(c.id) == nil }

func (e embedded) close(c connection) { _ = e.server.DisconnectClientByID(c.id) } // It may have closed already.
