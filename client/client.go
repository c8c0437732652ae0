// Package client talks to a cellactor controller over NATS.
//
// A refusal comes back as a *commands.Error. Every call rides out a restart of
// the controller, and a command takes effect once however often it is sent.
package client

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/api/files"

	"github.com/cellactor/cellactor/internal/system/failover"
)

// ErrNoController is wrapped by the error of a call that nothing answered.
var ErrNoController = errors.New("no controller answers")

// Config says how to reach a controller.
type Config struct {
	// URL is that of the NATS server, or those of a cluster's with commas.
	URL string
	// SeedFile is the path of the user's nkey seed.
	SeedFile string
	// CAFile is the path of the PEM that verifies a server with TLS. Without it
	// the system's roots do.
	CAFile string
	// Patience is how long a call keeps trying while no controller answers. Zero means until its context ends. A transfer, or a
	// call that follows changes, waits without limit once it has begun. In a cluster the time is at least 20 s, which outlasts the
	// loss of a server.
	Patience time.Duration
	// OnConnection, if set, hears when the connection is lost and regained.
	OnConnection func(connected bool)
	// OnDelay, if set, gets the reason when a call has been refused as Unavailable for some seconds and is
	// still being retried. It is called at most once for each call.
	OnDelay func(reason error)
}

// A Client is safe for concurrent use.
type Client struct {
	config Config
	conn   *nats.Conn
	js     jetstream.JetStream
	watch  failover.Watch
	// transfers is for all requests to the file store, since they share the connection.
	transfers *files.Throttle

	mu    sync.Mutex
	feeds map[*feed]struct{}
}

// Connect dials once. A connection that is lost later is made again.
func Connect(config Config) (*Client, error) {
	key, err := nats.NkeyOptionFromSeed(config.SeedFile)
	if err != nil {
		return nil, fmt.Errorf("read the key %s: %w", config.SeedFile, err)
	}
	trust := func(*nats.Options) error { return nil }
	if config.CAFile != "" {
		trust = nats.RootCAs(config.CAFile)
	}
	c := &Client{config: config, feeds: map[*feed]struct{}{}, transfers: files.NewThrottle()}
	c.conn, err = nats.Connect(config.URL, key, trust,
		nats.Name("cellactor client"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250*time.Millisecond),
		// A buffered command could go out after its caller was told that it failed.
		nats.ReconnectBufSize(-1),
		nats.NoCallbacksAfterClientClose(),
		// A valid key is refused too while no controller is running to check it.
		nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(pingEvery), nats.FlusherTimeout(tryTimeout),
		nats.DisconnectErrHandler(func(*nats.Conn, error) { c.connectionChanged(false) }),
		nats.ReconnectHandler(func(*nats.Conn) { c.connectionChanged(true) }),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) { c.markFeedsStale() }),
	)
	if errors.Is(err, nats.ErrAuthorization) {
		return nil, fmt.Errorf("the server at %s does not accept the key %s, which is no user's, or has no controller to ask about it: %w",
			config.URL, config.SeedFile, err)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the server at %s cannot be verified: %w", config.URL, err)
	}
	if err != nil {
		return nil, c.silence(err)
	}
	c.watch = failover.Watch{Conn: c.conn, After: failover.ElectionTimeout, ChecksPeers: true}
	if c.js, err = jetstream.New(c.conn); err != nil {
		c.conn.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the connection.
func (c *Client) Close() { c.conn.Close() }

func (c *Client) connectionChanged(connected bool) {
	if connected {
		c.markFeedsStale()
	}
	if c.config.OnConnection != nil {
		c.config.OnConnection(connected)
	}
}

func (c *Client) inCluster() bool { return len(c.conn.Servers()) > 1 }

func (c *Client) silence(cause error) error {
	if c.conn != nil && errors.Is(c.conn.LastError(), nats.ErrAuthorization) {
		cause = fmt.Errorf("the key %s is refused, so its user may have been removed", c.config.SeedFile)
	}
	return fmt.Errorf("%w at %s (%w)", ErrNoController, c.config.URL, cause)
}
