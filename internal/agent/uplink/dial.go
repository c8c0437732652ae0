package uplink

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

const (
	// afterRefusal is the pause after a refused login. Another cluster's controller may have taken the port.
	afterRefusal  = 4 * time.Second
	remoteTimeout = 10 * time.Second
	// pingEvery finds a connection that the network has silently dropped.
	pingEvery = 10 * time.Second
	// With several servers the limits are shorter, so that the agent moves to another before its node counts as lost.
	clusterTimeout, clusterPingEvery = 3 * time.Second, 2 * time.Second
)

// A Remote says where the controller is, and how an agent logs in to it.
type Remote struct {
	// URL lists the servers, with commas. They are reached over TLS only.
	URL string
	// URLFile is used if there is no URL. It holds the address of a controller on this machine, which may change at a restart.
	URLFile string
	// CA is the PEM of the only roots that verify the controller.
	CA []byte
	// ServerName, if set, is verified in place of the URL's host.
	ServerName  string
	Node, Token string
	// Run, if set, is unique to this process. The controller refuses the login while another run is connected with the key.
	Run string
	// Refusals, if set, hears of each login that is refused, as far as it has room.
	Refusals chan<- struct{}
	// Admitted, if set, is called after the first login that succeeds.
	Admitted func()
}

// Dial connects with the node's own key, made on first use. It returns at once, and the connection keeps trying for ever.
func Dial(keyFile string, remote Remote, log *slog.Logger) (*nats.Conn, error) {
	options, _, err := remote.options(keyFile)
	if err != nil {
		return nil, err
	}
	if remote.Admitted != nil {
		options = append(options, nats.ConnectHandler(func(*nats.Conn) { remote.Admitted() }))
	}
	address := cmp.Or(remote.URL, nats.DefaultURL)
	reconnect := backoff.Policy{First: 50 * time.Millisecond, Cap: time.Second}
	seldom := rate.Sometimes{First: 1, Interval: time.Minute}
	var refused atomic.Bool
	return nats.Connect(address, append(options,
		nats.Name(cmp.Or(remote.Run, remote.Node)), nats.Token(remote.Token),
		nats.CustomInboxPrefix(agentrpc.Inbox(remote.Node)),
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.CustomReconnectDelay(func(try int) time.Duration {
			if refused.Swap(false) {
				return afterRefusal
			}
			return reconnect.Delay(try, remote.Node)
		}),
		// Nothing is buffered: every sender repeats, and an old heartbeat is worse than none.
		nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			refused.Store(isRefusal(err))
			log.Warn("NATS reports an error", "error", err)
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			seldom.Do(func() {
				log.Warn("cannot reach the controller", "url", cmp.Or(remote.URL, remote.URLFile), "error", err)
			})
			if isRefusal(err) {
				select {
				case remote.Refusals <- struct{}{}:
				default:
				}
			}
		}),
	)...)
}

// options say how to reach and verify the controller, and to sign in with a key.
func (r Remote) options(keyFile string) (options []nats.Option, publicKey string, err error) {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: r.ServerName, MinVersion: tls.VersionTLS12}
	if !config.RootCAs.AppendCertsFromPEM(r.CA) {
		return nil, "", errors.New("the controller's CA holds no certificate in PEM")
	}
	key, err := keys.User(keyFile)
	if err != nil {
		return nil, "", err
	}
	publicKey, err = key.PublicKey()
	options = []nats.Option{nats.Nkey(publicKey, key.Sign)}
	if r.URL == "" {
		// This turns TLS on only if the server requires it, as it does beyond loopback.
		whenRequired := func(o *nats.Options) error {
			o.TLSConfig = config
			return nil
		}
		return append(options, nats.SetCustomDialer(fileDialer(r.URLFile)), whenRequired), publicKey, err
	}
	timeout, ping := remoteTimeout, pingEvery
	if servers := strings.Split(r.URL, ","); len(servers) > 1 {
		timeout, ping = clusterTimeout, clusterPingEvery
	}
	// Neither plaintext nor another address is tried, since what a server says before the handshake can be forged.
	options = append(options, nats.Secure(config), nats.IgnoreDiscoveredServers())
	return append(options, nats.Timeout(timeout), nats.PingInterval(ping), nats.FlusherTimeout(2*timeout)), publicKey, err
}

func isRefusal(err error) bool { return errors.Is(err, nats.ErrAuthorization) }

// A fileDialer dials the URL that a file holds now, whatever it is asked for.
type fileDialer string

func (path fileDialer) Dial(network, _ string) (net.Conn, error) {
	text, err := os.ReadFile(string(path))
	if err != nil {
		return nil, err
	}
	// It holds several once the log has been moved to a cluster.
	servers := strings.Split(strings.TrimSpace(string(text)), ",")
	address, err := url.Parse(servers[rand.IntN(len(servers))])
	if err != nil {
		return nil, err
	}
	return net.DialTimeout(network, address.Host, nats.DefaultTimeout)
}
