package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/durable"
	"github.com/cellactor/cellactor/internal/keys"
	"github.com/cellactor/cellactor/internal/wire"
)

// lockPatience lets a predecessor finish dying.
const lockPatience = time.Second

// A home is the directory in which a host keeps what outlives its agent.
type home string

func (h home) keyFile() string      { return filepath.Join(string(h), "agent.nk") }
func (h home) identityFile() string { return filepath.Join(string(h), "host.json") }
func (h home) ledger() agent.File   { return agent.File(filepath.Join(string(h), "ledger.json")) }

// An identity is what a host that has joined needs at each start. It holds no secret.
type identity struct {
	Node string `json:"node"`
	URL  string `json:"url"`
	// CA is in DER.
	CA []byte `json:"ca"`
	// TokenID is that of the token which it joined with.
	TokenID   string          `json:"tokenID"`
	Heartbeat metav1.Duration `json:"heartbeat"`
	Slots     int             `json:"slots"`
}

func (i identity) remote() uplink.Remote {
	return uplink.Remote{URL: i.URL, CA: keys.CertificatePEM(i.CA), ServerName: keys.ControllerName, Node: i.Node, Token: wire.HostLogin + i.Node}
}

func (h home) lock(ctx context.Context) (unlock func() error, err error) {
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return nil, fmt.Errorf("make the agent's directory; --data-dir chooses another: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	lock := flock.New(filepath.Join(string(h), "host.lock"))
	if _, err = lock.TryLockContext(ctx, 20*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another agent is using %s; stop that one first", h)
	}
	return lock.Close, err
}

// load gives the zero identity for a host that has not joined.
func (h home) load() (self identity, err error) {
	text, err := os.ReadFile(h.identityFile())
	if errors.Is(err, fs.ErrNotExist) {
		return self, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &self)
	}
	if err == nil && (self.Node == "" || self.Heartbeat.Duration <= 0) {
		err = errors.New("it is incomplete")
	}
	if err == nil {
		// A new key would never be let in.
		_, err = os.Stat(h.keyFile())
	}
	if err != nil {
		return self, fmt.Errorf("this host's identity in %s cannot be read; to join afresh, delete its node and run cellactor agent --leave: %w", h, err)
	}
	return self, nil
}

func (h home) save(self identity) error {
	text, err := json.Marshal(self)
	if err != nil {
		return err
	}
	return durable.WriteFile(h.identityFile(), text)
}

// forget takes the key last. Whatever a crash leaves, the lobby then tells the next
// agent that it is a deleted node's.
func (h home) forget() error {
	for _, path := range []string{string(h.ledger()), h.marksFile(), h.identityFile(), h.keyFile()} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
