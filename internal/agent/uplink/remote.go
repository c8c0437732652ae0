package uplink

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

const (
	remoteTimeout = 10 * time.Second
	// pingEvery finds a connection that the network has dropped without a word.
	pingEvery = 10 * time.Second
)

// A Remote is a controller on another machine, and who the cell is to it.
type Remote struct {
	URL string
	// CA is the PEM of the only roots that verify the controller.
	CA          []byte
	Node, Token string
}

// DialRemote is Dial over verified TLS. What a server says before the handshake
// can be forged, so neither plaintext nor another address is ever tried.
func DialRemote(keyFile string, remote Remote, log *slog.Logger) (*nats.Conn, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(remote.CA) {
		return nil, errors.New("the controller's CA holds no certificate in PEM")
	}
	seldom := rate.Sometimes{First: 1, Interval: time.Minute}
	return dial(keyFile, remote.URL, remote.Node, remote.Token, log,
		nats.Secure(&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}), nats.IgnoreDiscoveredServers(),
		nats.Timeout(remoteTimeout), nats.PingInterval(pingEvery),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			seldom.Do(func() { log.Warn("cannot reach the controller", "url", remote.URL, "error", err) })
		}),
	)
}
