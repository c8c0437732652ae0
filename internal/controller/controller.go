// Package controller starts and stops the whole: the server, the log, the
// actors, the provider and the gateway.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/bus"
	"github.com/cellactor/cellactor/internal/config"
	"github.com/cellactor/cellactor/internal/datadir"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/fleet"
	"github.com/cellactor/cellactor/internal/gateway"
	"github.com/cellactor/cellactor/internal/keys"
	"github.com/cellactor/cellactor/internal/lease"
	"github.com/cellactor/cellactor/internal/lobby"
	"github.com/cellactor/cellactor/internal/metrics"
	"github.com/cellactor/cellactor/internal/output"
	"github.com/cellactor/cellactor/internal/program"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/provider/ec2"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/vault"
	"github.com/cellactor/cellactor/internal/view"
	"github.com/cellactor/cellactor/internal/wire"
)

// ErrInUse says that another controller has the data directory.
var ErrInUse = errors.New("in use by another controller")

// An Outside carries the actors' messages to the log, the provider and agents.
type Outside = func(context.Context, reactor.Request) (reactor.Result, error)

// Options say how to run a controller.
type Options struct {
	Dir    datadir.Dir
	Listen string
	// NATS, if set, lists the servers of the cluster that has the log. Listen is not used then.
	NATS string
	// AcceptDamage lets the controller go on, paused, with a log that has lost commits.
	AcceptDamage bool
	// MetricsListen, if set, is where the metrics and the health are served.
	MetricsListen string
	Config        config.Config
	// AgentCommand runs a local cell's agent. Its program is what EC2's cells fetch.
	AgentCommand []string
	// OnlyDown is for a controller that runs just for a Down, and does not know
	// the last one's configuration. It buys no cell, drops no output, and needs no
	// key for the secrets.
	OnlyDown bool
	// KeepClosed and SnapshotAfter, if set, replace keepClosed and snapshotAfter, so that a test needs no long history.
	KeepClosed    int
	SnapshotAfter uint64
	// LoseFakeCells leaves those of the last controller gone. Tests lose cells with it.
	LoseFakeCells bool
	// Intercept, if set, wraps every call that leaves the actors. Tests inject
	// faults with it.
	Intercept func(next Outside) Outside
	Log       *slog.Logger
}

// A Controller is running.
type Controller struct {
	Options

	bus      *bus.Bus
	conn     *nats.Conn
	js       jetstream.JetStream
	adminKey string
	// lease is nil with the embedded server.
	lease   *lease.Lease
	deposed chan struct{}
	reading reading
	// seen is the mark from before the replay.
	seen mark
	// covered is where the snapshot ended that the replay began with, and replayed counts the commits that it read.
	covered  uint64
	replayed int64
	// followed is the last commit that has been heard of since the replay.
	followed atomic.Uint64
	roster   atomic.Pointer[roster.State]
	// waiting counts the pods that have no cell.
	waiting    atomic.Int64
	events     *eventlog.JetStream
	output     *output.Store
	vault      *vault.Vault
	joinSecret keys.JoinSecret
	trust      trust
	desk       *lobby.Desk
	provider   provider.Provider
	catalog    atomic.Pointer[provider.Catalog]
	store      view.Store
	fleet      *fleet.Fleet
	system     *actors.System
	users      gateway.Users
	cells      gateway.Cells
	shutdown   shutdown
	archiving  archiving
	backingUp  backingUp
	metrics    *metrics.Metrics
	metricsURL string
	// serving is set once commands are.
	serving atomic.Bool
	// standing is set while it waits for the lease.
	standing atomic.Bool
	// troubledLaunch is the latest to have had any.
	troubledLaunch atomic.Pointer[protocol.LaunchSummary]

	// These are set only with EC2.
	ec2         *ec2.Provider
	inspections inspections

	// life ends when Stop is called, and resumed once the replay is over.
	life    context.Context
	resumed chan struct{}
	// undo holds what Stop must do, in the reverse of its order.
	undo     []func()
	stopOnce sync.Once
}

// Start returns once the log has been replayed and commands are served. In a cluster
// it stands by before that, for as long as another controller is active.
func Start(ctx context.Context, options Options) (*Controller, error) {
	c := &Controller{Options: options, metrics: metrics.New(), resumed: make(chan struct{}), deposed: make(chan struct{}), shutdown: shutdown{over: make(chan struct{})}}
	if c.OnlyDown {
		c.Config.WarmPools, c.Config.Limits.MaxCells, c.Config.Output = nil, 0, config.Output{MaxPerPod: resource.MustParse("1Ti")}
	}
	c.roster.Store(&roster.State{})
	for _, step := range []func(context.Context) error{c.lock, c.monitor, c.startBus, c.openStreams, c.checkSameLog, c.openProvider, c.replay, c.standBy, c.checkLog, c.resume, c.serve} {
		if err := step(ctx); err != nil {
			c.Stop()
			return nil, err
		}
	}
	return c, nil
}

// Stop stops the controller, and leaves the cells running.
func (c *Controller) Stop() {
	c.stopOnce.Do(func() {
		for _, undo := range slices.Backward(c.undo) {
			undo()
		}
	})
}

// URL is where clients connect.
func (c *Controller) URL() string { return c.bus.URL() }

// Cells counts the cells that exist or are on order.
func (c *Controller) Cells() int { return c.fleet.Cells(nil) }

// streamsWithin bounds the opening of a cluster's streams, which is lost if a server is.
const streamsWithin = 10 * time.Second

func (c *Controller) openStreams(ctx context.Context) (err error) {
	replicas := c.bus.Replicas()
	if replicas > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, streamsWithin)
		defer cancel()
	}
	if c.events, err = eventlog.Open(ctx, c.js, replicas); err != nil {
		return err
	}
	if c.output, err = output.OpenStore(ctx, c.js, replicas, c.Config.Output.MaxAge.Duration); err != nil {
		return err
	}
	if c.OnlyDown {
		c.vault, err = vault.OpenLocked(ctx, c.js, replicas)
	} else {
		c.vault, err = vault.Open(ctx, c.js, replicas, c.secretsKey())
	}
	if err != nil || c.NATS == "" {
		return err
	}
	return c.openLease(ctx)
}

func (o Options) secretsKey() string { return cmp.Or(o.Config.Secrets.KeyFile, o.Dir.SecretsKey()) }

func (c *Controller) resume(context.Context) error {
	defer program.BuildUp()()
	owing := c.fleet.Resume()
	if c.OnlyDown && c.Paused() {
		return errors.New("the log has been restored, and nothing is ended before it is resumed; run up, then resume")
	}
	if err := c.checkProvider(); err != nil {
		return err
	}
	if err := c.saveSettings(); err != nil {
		return err
	}

	if err := c.reviveFakeCells(); err != nil {
		return err
	}
	outside := c.carry
	if c.Intercept != nil {
		outside = c.Intercept(outside)
	}
	c.system = actors.New(actors.Config{Kinds: fleet.Kinds, New: c.fleet.New, Outside: c.measured(outside), Restarting: c.metrics.ActorRestarted, Log: c.Log})
	c.undo = append(c.undo, c.system.Stop)
	c.desk = &lobby.Desk{System: c.system, Store: &c.store, Events: c.events, Secret: c.joinSecret, HasRival: c.hasRival, Log: c.Log}
	c.shutdown.servingSince = time.Now()
	close(c.resumed)
	for _, address := range owing {
		c.system.Spawn(address)
	}
	c.conn.SetDisconnectErrHandler(func(*nats.Conn, error) { c.linkChanged() })
	c.conn.SetReconnectHandler(func(*nats.Conn) { c.linkChanged() })
	c.endFakeCells()
	c.followed.Store(c.reading.Last)
	go c.follow()
	c.undo = append(c.undo, c.markWhileActive(), c.keepSnapshotting())
	if c.ec2 != nil && !c.OnlyDown {
		go c.keepCatalogFresh()
	}
	return nil
}

// linkChanged keeps the healthcheck from holding this controller's own outage against the nodes.
func (c *Controller) linkChanged() {
	c.system.Tell(protocol.Healthcheck, protocol.LinkChanged{Up: c.conn.IsConnected() && c.active()})
}

// follow lets each entity hear of commits that it did not make itself.
func (c *Controller) follow() {
	for {
		err := c.events.Follow(c.life, c.followed.Load(), func(record events.Record) error {
			if c.fleet.IsNews(record) {
				c.system.Tell(record.Key, shell.Stored{Key: record.Key, Seq: record.Seq})
			}
			c.followed.Store(record.Seq)
			return nil
		})
		if !backoff.Sleep(c.life, time.Second) {
			return
		}
		c.Log.Warn("following the log failed, and starts again", "error", err)
	}
}

func (c *Controller) serve(context.Context) error {
	c.cells.Conn, c.cells.System, c.cells.Store, c.cells.Log = c.conn, c.system, &c.store, c.Log
	c.cells.Heartbeat, c.cells.MaxOutputPerPod = c.Config.Health.Heartbeat.Duration, c.Config.Output.MaxPerPod.Value()
	c.cells.DiskLow = func() bool { return c.diskLow(outputReserve) }
	c.users.Conn, c.users.System, c.users.Store, c.users.Log = c.conn, c.system, &c.store, c.Log
	c.users.Events = c.events
	c.users.Output, c.users.Vault, c.cells.Output, c.cells.Vault = c.output, c.vault, c.output, c.vault
	c.users.Sites, c.users.Sender, c.users.Closed, c.users.Cluster = c.sites(), c.bus.Sender, c.closed, c
	c.users.Invite, c.users.Crowded, c.users.Active, c.cells.Active = c.invite, c.crowded, c.active, c.active
	c.users.Roster, c.users.AdminKey, c.users.CommandsPerSecond = c.currentRoster, c.adminKey, c.Config.Limits.CommandsPerSecond
	err := errors.Join(c.cells.Serve(), c.bus.ServeLobby(c.conn, c.desk.Answer), c.bus.GuardReplay(c.conn), c.users.Serve(c.life))
	if c.NATS != "" {
		c.undo = append(c.undo, c.users.Withdraw)
		err = errors.Join(err, c.bus.Admit(c.conn, c.join), c.bus.Police(c.life, c.nodeKeys))
	}
	if err := errors.Join(err, c.conn.Flush()); err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	c.metrics.Registry.MustRegister(c.census())
	c.serving.Store(true)
	return c.noteAddress()
}

func (c *Controller) carry(ctx context.Context, request reactor.Request) (reactor.Result, error) {
	if !c.active() {
		return nil, fault.New(fault.Unreachable, "this controller's lease has run out")
	}
	switch to := request.Message.To(); to {
	case shell.LogAddress:
		return shell.ServeLog(ctx, c.events, request.Message)
	case protocol.Provider:
		if end, ends := request.Message.(protocol.TerminateMachine); ends && end.SaveLog && !c.diskLow(outputReserve) {
			if err := c.cells.SaveLog(ctx, c.output, c.provider, end.Machine.ID); err != nil {
				c.Log.Warn("cannot save the log of a lost cell", "node", end.Machine.ID, "error", err)
			}
		}
		return protocol.ServeProvider(ctx, c.provider, request.Message)
	case protocol.Registries:
		return c.architectureOf(ctx, request.Message.(protocol.AskArchitecture).Pod), nil
	case protocol.Vault:
		erase := request.Message.(protocol.EraseValues)
		return nil, c.remove(func() error { return c.vault.Erase(ctx, erase.Key, erase.Below) })
	default:
		if _, isAccount := request.Message.(protocol.AskAccount); isAccount {
			return wire.RequestAccount(ctx, c.conn, to.Name)
		}
		return wire.Request(ctx, c.conn, to.Name, wire.ToAgent, request.Message)
	}
}
