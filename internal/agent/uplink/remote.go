package uplink

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

const (
	remoteTimeout = 10 * time.Second
	// pingEvery finds a connection that the network has dropped without a word.
	pingEvery = 10 * time.Second
	// In a cluster there is another server to go to, well before the node counts as lost.
	clusterTimeout, clusterPingEvery = 3 * time.Second, 2 * time.Second
)

// A Remote is a controller on another machine, and who the cell is to it.
type Remote struct {
	URL string
	// CA is the PEM of the only roots that verify the controller.
	CA []byte
	// ServerName, if set, is verified in place of the URL's host.
	ServerName  string
	Node, Token string
	// Run, if set, is unique to this process. The controller refuses it while the key
	// has a connection of another.
	Run string
	// Refusals, if set, hears of each login that is refused, as far as it has room.
	Refusals chan<- struct{}
	// Admitted, if set, is called after the first login that succeeds.
	Admitted func()
}

// DialRemote is Dial over verified TLS.
func DialRemote(keyFile string, remote Remote, log *slog.Logger) (*nats.Conn, error) {
	options, err := remote.secure()
	if err != nil {
		return nil, err
	}
	if remote.Admitted != nil {
		options = append(options, nats.ConnectHandler(func(*nats.Conn) { remote.Admitted() }))
	}
	seldom := rate.Sometimes{First: 1, Interval: time.Minute}
	return dial(keyFile, remote.URL, remote.Node, remote.Token, log, append(options,
		nats.Name(cmp.Or(remote.Run, remote.Node)),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			seldom.Do(func() { log.Warn("cannot reach the controller", "url", remote.URL, "error", err) })
			if isRefusal(err) {
				select {
				case remote.Refusals <- struct{}{}:
				default:
				}
			}
		}),
	)...)
}

// secure tries neither plaintext nor another address, since what a server says
// before the handshake can be forged.
func (r Remote) secure() ([]nats.Option, error) {
	config, err := verifying(r.CA, r.ServerName)
	timeout, ping := remoteTimeout, pingEvery
	if strings.Contains(r.URL, ",") {
		timeout, ping = clusterTimeout, clusterPingEvery
	}
	return []nats.Option{nats.Secure(config), nats.IgnoreDiscoveredServers(), nats.Timeout(timeout), nats.PingInterval(ping), nats.FlusherTimeout(2 * timeout)}, err
}

func verifying(ca []byte, serverName string) (*tls.Config, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, errors.New("the controller's CA holds no certificate in PEM")
	}
	return &tls.Config{RootCAs: roots, ServerName: serverName, MinVersion: tls.VersionTLS12}, nil
}
