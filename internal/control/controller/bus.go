package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/control/natsserver"
	"github.com/cellactor/cellactor/internal/control/natsserver/clusterconfig"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/system/durable"
)

// loginWait is how long a login waits for the end of the replay.
const loginWait = 2 * time.Second

func (c *Controller) startBus(ctx context.Context) (err error) {
	if c.trust, err = c.secure(); err != nil {
		return err
	}
	if c.NATS == "" {
		err = c.startEmbedded()
	} else {
		c.bus, c.adminKey, err = clusterconfig.Dial(ctx, c.Dir, c.NATS, c.Log)
	}
	if err != nil {
		return err
	}
	c.onStop(c.bus.Stop)
	if c.joinSecret, err = keys.Join(c.Dir.JoinKey()); err != nil {
		return err
	}
	if c.conn, err = c.bus.Connect(); err != nil {
		return fmt.Errorf("connect to NATS: %w", err)
	}
	var end context.CancelFunc
	c.life, end = context.WithCancel(context.Background())
	c.onStop(c.conn.Close, end)
	c.disk.Bus = c.bus
	c.observer = &observer{
		store: &c.store, bus: c.bus, conn: c.conn, agents: &c.agents, metrics: c.metrics, active: c.active, resumed: c.resumed, log: c.Log,
	}
	c.observer.roster.Store(&roster.State{})
	c.bus.Users, c.bus.Active = c.observer.userWith, c.active
	if c.js, err = jetstream.New(c.conn); err != nil || c.NATS != "" {
		return err
	}
	// Cells that outlived the last controller are dialling already.
	return c.bus.Admit(c.conn, c.login)
}

func (c *Controller) login(token, key string) (string, error) {
	ctx, cancel := context.WithTimeout(c.life, loginWait)
	defer cancel()
	select {
	case <-c.resumed:
		return c.enrolment.Login(ctx, token, key)
	case <-ctx.Done():
		return "", errors.New("the controller is still starting")
	}
}

func (c *Controller) startEmbedded() error {
	admin, err := keys.User(c.Dir.AdminKey())
	if err != nil {
		return err
	}
	if c.adminKey, err = admin.PublicKey(); err != nil {
		return err
	}
	c.bus, err = natsserver.Start(natsserver.Options{
		Listen: c.listenAddress(), TLS: c.trust.server, StoreDir: c.Dir.Store(), AdminKey: c.adminKey, UserAccounts: c.UserAccounts, Log: c.Log,
	})
	return err
}

// lastAddress is where hosts are dialling, or "".
func (c *Controller) lastAddress() string { return durable.ReadLine(c.Dir.Listen()) }

// listenAddress has a down listen where the last controller did, if it can. A cloud's saved settings have that address already.
func (c *Controller) listenAddress() string {
	if !c.OnlyDown || c.Config.Driver().Cloud || natsserver.CheckListen(c.lastAddress(), true) != nil {
		return c.Listen
	}
	return c.lastAddress()
}

// noteAddress tells clients and local cells where to go. It keeps the port that the
// embedded server got too, which --listen may have left open.
func (c *Controller) noteAddress() error {
	if err := durable.WriteLine(c.Dir.URL(), c.URL()); err != nil || c.NATS != "" {
		return err
	}
	address := c.bus.Address().String()
	if !c.OnlyDown {
		return durable.WriteLine(c.Dir.Listen(), address)
	}
	busy := c.store.Nodes.Select(func(fold entity.Fold[node.State]) bool {
		return fold.State.Machine.IsHost() && len(fold.State.Holders()) > 0
	})
	if len(busy) > 0 && address != c.lastAddress() {
		c.Log.Warn("the address at which hosts find the controller is not free, so their pods run on until the next up",
			"address", c.lastAddress())
	}
	return nil
}
