// Package bus is the embedded NATS server, and the rules on who may say what.
package bus

import (
	"crypto/tls"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/output"
)

//go:embed accounts.conf
var accountsTemplate string

// readable are the streams that users may replay.
var readable = []string{events.Stream, output.Stream}

const (
	// maxPayload has room for the largest pod together with its status.
	maxPayload = 2 << 20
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
	Log      *slog.Logger
}

// A Bus is a running server.
type Bus struct {
	server *server.Server
	admin  string
	log    *slog.Logger
	// The controller's own keys never leave this process, so they are not stored.
	controller, issuer nkeys.KeyPair

	lobby  lobby
	logins logins
}

// Start starts the server, which syncs every write before it acknowledges it.
func Start(options Options) (*Bus, error) {
	host, port, err := checkListen(options.Listen, options.TLS != nil)
	if err != nil {
		return nil, err
	}
	b := &Bus{admin: options.AdminKey, log: options.Log}
	b.lobby.seats, b.logins.byKey = map[uint64]*seat{}, map[string][]login{}
	settings, err := b.accounts()
	if err != nil {
		return nil, fmt.Errorf("configure NATS: %w", err)
	}
	settings.ServerName, settings.Host, settings.Port, settings.NoSigs = "cellactor", host, port, true
	settings.JetStream, settings.StoreDir, settings.SyncAlways = true, options.StoreDir, !options.Unsynced
	settings.JetStreamMaxStore, settings.MaxPayload = maxStore, maxPayload
	if options.TLS != nil {
		settings.TLSConfig, settings.TLSTimeout, settings.AllowNonTLS = options.TLS, handshakeTimeout.Seconds(), net.ParseIP(host).IsLoopback()
	}
	if b.server, err = server.NewServer(settings); err != nil {
		return nil, fmt.Errorf("configure NATS: %w", err)
	}
	logger := &serverLog{log: options.Log.With("part", "nats"), fatal: make(chan error, 1)}
	b.server.SetLogger(logger, false, false)
	b.server.Start()
	for deadline := time.Now().Add(startTimeout); !b.server.ReadyForConnections(50 * time.Millisecond); {
		if len(logger.fatal) == 0 && time.Now().Before(deadline) {
			continue
		}
		b.Stop()
		logger.Fatalf("it was not ready within %s", startTimeout)
		return nil, fmt.Errorf("start NATS: %w", <-logger.fatal)
	}
	return b, nil
}

// CheckListen says why the server could not listen at an address, if so.
func CheckListen(address string, encrypted bool) error {
	_, _, err := checkListen(address, encrypted)
	return err
}

func checkListen(address string, encrypted bool) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.Atoi(portText)
	}
	if err != nil || port < 0 || port > 65535 {
		return "", 0, fmt.Errorf("--listen %q is not a HOST:PORT, such as 127.0.0.1:4222", address)
	}
	switch host {
	case "localhost":
		host = "127.0.0.1"
	case "":
		host = "0.0.0.0"
	}
	switch ip := net.ParseIP(host); {
	case !encrypted && !ip.IsLoopback():
		return "", 0, fmt.Errorf("--listen %s is not on loopback, and the connection is not encrypted; use 127.0.0.1:%d", address, port)
	case ip == nil:
		return "", 0, fmt.Errorf("--listen %s has a name; give an address of this machine, or 0.0.0.0 for all", address)
	}
	if port == 0 {
		return host, server.RANDOM_PORT, nil
	}
	probe, err := net.Listen("tcp", net.JoinHostPort(host, portText))
	if err != nil {
		return "", 0, fmt.Errorf("port %d is busy or not allowed; stop what uses it, or pass --listen with another port: %w", port, err)
	}
	return host, port, probe.Close()
}

func (b *Bus) accounts() (*server.Options, error) {
	var errs [4]error
	names := struct {
		Controller, Issuer, Admin string
		Streams                   []string
	}{Admin: b.admin, Streams: readable}
	b.controller, errs[0] = nkeys.CreateUser()
	b.issuer, errs[1] = nkeys.CreateAccount()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	names.Controller, errs[2] = b.controller.PublicKey()
	names.Issuer, errs[3] = b.issuer.PublicKey()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	var text strings.Builder
	if err := template.Must(template.New("accounts").Parse(accountsTemplate)).Execute(&text, names); err != nil {
		return nil, err
	}
	settings := &server.Options{}
	return settings, settings.ProcessConfigString(text.String())
}

// Address is where the server listens.
func (b *Bus) Address() netip.AddrPort {
	address := b.server.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// URL is where clients on this machine connect.
func (b *Bus) URL() string {
	switch address := b.server.Addr().(*net.TCPAddr); {
	case address.IP.IsLoopback():
		return "nats://" + address.String()
	case address.IP.IsUnspecified():
		return "tls://localhost:" + strconv.Itoa(address.Port)
	default:
		return "tls://" + address.String()
	}
}

// Connect gives a connection, within this process, with the controller's rights.
func (b *Bus) Connect(options ...nats.Option) (*nats.Conn, error) {
	public, err := b.controller.PublicKey()
	if err != nil {
		return nil, err
	}
	return nats.Connect("", append([]nats.Option{
		nats.InProcessServer(b.server), nats.Name("controller"), nats.Nkey(public, b.controller.Sign),
		nats.MaxReconnects(-1), nats.ReconnectWait(50 * time.Millisecond),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { b.log.Warn("NATS reports an error", "error", err) }),
	}, options...)...)
}

// Sender gives the name of the user that NATS authenticated for a command or a
// query, and false if it did not come from a user.
func (b *Bus) Sender(msg *nats.Msg) (string, bool) {
	// The exact case matters: a client's own lower-case copy of the header survives.
	values := msg.Header[server.ClientInfoHdr]
	var client struct {
		Account string `json:"acc"`
		User    string `json:"user"`
	}
	if len(values) != 1 || json.Unmarshal([]byte(values[0]), &client) != nil {
		return "", false
	}
	return "admin", client.Account == "OPS" && client.User == b.admin
}

// Stop shuts the server down, and waits for it.
func (b *Bus) Stop() {
	b.server.Shutdown()
	b.server.WaitForShutdown()
}
