package controller

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/bus"
	"github.com/cellactor/cellactor/internal/clusterconfig"
	"github.com/cellactor/cellactor/internal/keys"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/shell"
)

func (c *Controller) startBus(ctx context.Context) (err error) {
	if c.NATS == "" {
		err = c.startEmbedded()
	} else {
		err = c.dialCluster(ctx)
	}
	if err != nil {
		return err
	}
	c.undo = append(c.undo, c.bus.Stop)
	if c.joinSecret, err = keys.Join(c.Dir.JoinKey()); err != nil {
		return err
	}
	if c.conn, err = c.bus.Connect(); err != nil {
		return fmt.Errorf("connect to NATS: %w", err)
	}
	var end context.CancelFunc
	c.life, end = context.WithCancel(context.Background())
	c.undo = append(c.undo, c.conn.Close, end)
	c.bus.Users, c.bus.Active = c.userWith, c.active
	if c.js, err = jetstream.New(c.conn); err != nil || c.NATS != "" {
		return err
	}
	// Cells that outlived the last controller are dialling already.
	return c.bus.Admit(c.conn, c.join)
}

func (c *Controller) startEmbedded() error {
	admin, err := keys.User(c.Dir.AdminKey())
	if err != nil {
		return err
	}
	if c.adminKey, err = admin.PublicKey(); err != nil {
		return err
	}
	if c.trust, err = c.secure(); err != nil {
		return err
	}
	c.bus, err = bus.Start(bus.Options{Listen: c.listenAddress(), TLS: c.trust.server, StoreDir: c.Dir.Store(), AdminKey: c.adminKey, Log: c.Log})
	return err
}

func (c *Controller) dialCluster(ctx context.Context) error {
	if _, err := os.Stat(c.Dir.ControllerKey()); err != nil {
		return fmt.Errorf("%s has no keys for a NATS cluster; pass the directory \"controller\" that cluster-config has written as --data-dir", c.Dir)
	}
	known, err := clusterconfig.Keys(c.Dir)
	if err != nil {
		return err
	}
	if c.trust, err = c.secure(); err != nil {
		return err
	}
	verify := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: keys.ControllerName, MinVersion: tls.VersionTLS12}
	verify.RootCAs.AppendCertsFromPEM(c.trust.ca)
	c.adminKey = known.Admin
	c.bus, err = bus.Dial(ctx, bus.ClusterOptions{URL: c.NATS, TLS: verify, Keys: known, Log: c.Log})
	return err
}

func (c *Controller) currentRoster() roster.State { return *c.roster.Load() }

// userWith lets a user who comes during the replay wait for its end, as long as a login may take.
func (c *Controller) userWith(key string) (events.UserAdded, bool) {
	if !(observer{c}).running() {
		select {
		case <-c.resumed:
		case <-time.After(loginWait):
		}
	}
	return c.currentRoster().WithKey(key)
}

// nodeKeys are those that may have a connection.
func (c *Controller) nodeKeys() map[string]bool {
	known := map[string]bool{}
	c.store.Nodes.Each(func(fold *shell.Fold[node.State]) {
		known[fold.State.Key] = known[fold.State.Key] || !isCutOff(fold.State)
	})
	return known
}

// isCutOff reports whether the node refuses its key, so that its agent cannot come back.
func isCutOff(s node.State) bool {
	return s.Terminated || s.Ending != nil && s.Ending.Reason == protocol.EndDeleted
}
