package uplink

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/keys"
	"github.com/cellactor/cellactor/internal/wire"
)

const afterRefusal = 4 * time.Second

// Settings are what the controller gives a new cell.
type Settings struct {
	Node string `json:"node"`
	// Token lets one key join as Node.
	Token string `json:"token"`
	// URLFile holds the controller's address, which may change when it restarts.
	URLFile string `json:"urlFile"`
	// CA is the PEM that verifies a controller which insists on TLS.
	CA        []byte              `json:"ca"`
	Heartbeat metav1.Duration     `json:"heartbeat"`
	Capacity  corev1.ResourceList `json:"capacity"`
}

// ReadSettings reads the settings in a file.
func ReadSettings(path string) (Settings, error) {
	var settings Settings
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &settings)
	}
	if err != nil {
		return Settings{}, fmt.Errorf("read the cell's settings: %w", err)
	}
	return settings, nil
}

// Dial connects with the cell's own key, made on first use. It returns at once,
// and the connection keeps trying for as long as the cell lives.
func Dial(keyFile string, settings Settings, log *slog.Logger) (*nats.Conn, error) {
	config, err := verifying(settings.CA, keys.ControllerName)
	if err != nil {
		return nil, err
	}
	// A cluster's servers stay where they are.
	if servers, _ := os.ReadFile(settings.URLFile); bytes.Contains(servers, []byte(",")) {
		return DialRemote(keyFile, Remote{URL: strings.TrimSpace(string(servers)), CA: settings.CA, ServerName: keys.ControllerName, Node: settings.Node, Token: settings.Token}, log)
	}
	// This turns TLS on only if the server requires it, as it does beyond loopback.
	whenRequired := func(o *nats.Options) error {
		o.TLSConfig = config
		return nil
	}
	return dial(keyFile, nats.DefaultURL, settings.Node, settings.Token, log, nats.Name(settings.Node), nats.SetCustomDialer(fileDialer(settings.URLFile)), whenRequired)
}

func dial(keyFile, url, node, token string, log *slog.Logger, more ...nats.Option) (*nats.Conn, error) {
	key, err := keys.User(keyFile)
	if err != nil {
		return nil, err
	}
	public, err := key.PublicKey()
	if err != nil {
		return nil, err
	}
	reconnect := backoff.Policy{First: 50 * time.Millisecond, Cap: time.Second}
	// Another cluster's controller may have our port, and need not hear from us often.
	var refused atomic.Bool
	return nats.Connect(url, append(more,
		nats.Nkey(public, key.Sign), nats.Token(token),
		nats.CustomInboxPrefix(wire.Inbox(node)),
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.CustomReconnectDelay(func(try int) time.Duration {
			if refused.Swap(false) {
				return afterRefusal
			}
			return reconnect.Delay(try, node)
		}),
		// Whoever sends also repeats, and an old heartbeat is worse than none.
		nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			refused.Store(isRefusal(err))
			log.Warn("NATS reports an error", "error", err)
		}),
	)...)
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
