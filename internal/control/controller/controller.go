// Package controller wires the server, the log, the actors, the provider and the gateway together, and starts and stops them.
package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/control/denials"
	"github.com/cellactor/cellactor/internal/control/election"
	"github.com/cellactor/cellactor/internal/control/filestore"
	"github.com/cellactor/cellactor/internal/control/gateway"
	"github.com/cellactor/cellactor/internal/control/gateway/enrolment"
	"github.com/cellactor/cellactor/internal/control/indexer"
	"github.com/cellactor/cellactor/internal/control/leases"
	"github.com/cellactor/cellactor/internal/control/maintenance"
	"github.com/cellactor/cellactor/internal/control/metrics"
	"github.com/cellactor/cellactor/internal/control/natsserver"
	"github.com/cellactor/cellactor/internal/control/provisioning"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/control/recovery"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/control/storage"
	"github.com/cellactor/cellactor/internal/control/vault"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/history/archive/store"
)

// An Outside carries the actors' messages to the log, the provider and agents.
type Outside = func(context.Context, reactor.Request) (reactor.Result, error)

// A Controller wires the parts together. Start makes them, in the order of the fields.
type Controller struct {
	Options

	metrics    *metrics.Metrics
	metricsURL string
	disk       storage.Disk
	trust      trust
	bus        *natsserver.Bus
	adminKey   string
	joinSecret keys.JoinSecret
	conn       *nats.Conn
	js         jetstream.JetStream
	observer   *observer

	history   recovery.History
	events    *eventlog.JetStream
	archives  *store.Store
	output    *output.Store
	vault     *vault.Vault
	files     *filestore.Store
	filesConn *nats.Conn
	cells     *provisioning.Cells
	// lease is nil with the embedded server.
	lease    *election.Lease
	store    readmodel.Store
	registry *registry.Registry

	system    *actors.System
	enrolment *enrolment.Service
	backups   *maintenance.Backups
	archiver  *maintenance.Archiver
	shutdown  *maintenance.Shutdown
	leases    leases.Leases
	denials   *denials.Recorder
	agents    gateway.Cells
	deposits  *gateway.Deposits
	users     gateway.Users

	// Tests change these between New and Start.
	keepClosed    int
	snapshotAfter uint64
	outside       Outside
	fileTimes     filestore.Times

	startedAt time.Time
	// standing is set while the controller waits for the lease, and serving once it takes commands.
	standing, serving atomic.Bool
	// life ends at Stop.
	life context.Context
	// resumed is closed once the actors run.
	resumed, deposed, drained chan struct{}
	// undo holds what Stop must do, in the reverse of its order.
	undo     []func()
	stopOnce sync.Once
}

// Start is New, and then Controller.Start.
func Start(ctx context.Context, options Options) (*Controller, error) {
	c := New(options)
	return c, c.Start(ctx)
}

// New makes a controller that has yet to start.
func New(options Options) *Controller {
	c := &Controller{
		Options: options, metrics: metrics.New(), keepClosed: keepClosed, snapshotAfter: recovery.SnapshotAfter, startedAt: time.Now(),
		resumed: make(chan struct{}), deposed: make(chan struct{}), drained: make(chan struct{}),
		history: recovery.History{Dir: options.Dir, Servers: options.NATS, AcceptDamage: options.AcceptDamage, Log: options.Log},
	}
	c.disk = storage.Disk{Store: &c.store, Reopened: c.history.FollowAfresh, Log: c.Log}
	c.outside, c.fileTimes = c.carry, filestore.DefaultTimes
	if c.OnlyDown {
		c.Config.WarmPools, c.Config.Limits.MaxCells = nil, 0
		c.Config.Output = config.Output{MaxPerPod: resource.MustParse("1Ti"), MaxTotal: new(resource.MustParse("1Pi"))}
	}
	c.store = readmodel.NewStore()
	return c
}

// Start returns once the log has been replayed and commands are served. In a cluster it first stands by,
// for as long as another controller is active. After an error the controller has been stopped.
func (c *Controller) Start(ctx context.Context) error {
	steps := []func(context.Context) error{
		c.lock, c.monitor, c.startBus, c.openStreams, c.history.CheckSameLog, c.openProvider, c.openLease,
		c.replay, c.standBy, c.history.CheckLog, c.checkFiles, c.startActors, c.startJobs, c.serve,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			c.Stop()
			return err
		}
	}
	return nil
}

// Stop stops the controller, and leaves the cells running.
func (c *Controller) Stop() {
	c.stopOnce.Do(func() {
		for _, undo := range slices.Backward(c.undo) {
			undo()
		}
	})
}

// onStop adds to what Stop does, the last first.
func (c *Controller) onStop(undo ...func()) { c.undo = append(c.undo, undo...) }

// inBackground runs a job until Stop, which waits for it.
func (c *Controller) inBackground(job func(context.Context)) {
	ctx, cancel := context.WithCancel(c.life)
	var running sync.WaitGroup
	running.Go(func() { job(ctx) })
	c.onStop(running.Wait, cancel)
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Paused reports whether the log has been restored, and not yet resumed.
func (c *Controller) Paused() bool { return c.registry.Paused() }

// Down is as in maintenance.Shutdown.
func (c *Controller) Down(ctx context.Context, origin reactor.Origin) (commands.Remaining, error) {
	return c.shutdown.Down(ctx, origin)
}

// Drained is closed once a Down has left nothing. The controller should then be stopped.
func (c *Controller) Drained() <-chan struct{} { return c.drained }

// URL is where clients connect.
func (c *Controller) URL() string { return c.bus.URL() }

// Cells counts the cells that exist or are on order.
func (c *Controller) Cells() int { return c.registry.Cells(nil) }

// LastingCells counts those of Cells that would outlive this process.
func (c *Controller) LastingCells() int {
	if c.Config.Driver().Ephemeral {
		return 0
	}
	return c.Cells()
}

func (c *Controller) lock(ctx context.Context) error {
	release, err := c.Dir.Acquire(ctx, c.NATS != "")
	if err != nil {
		return err
	}
	c.onStop(release)
	if c.NATS == "" {
		c.disk.Reserve, err = storage.OpenReserve(c.Dir)
	}
	return err
}

// streamsWithin bounds the opening of a cluster's streams, which is lost if a server is.
const streamsWithin = 10 * time.Second

func (c *Controller) openStreams(ctx context.Context) (err error) {
	replicas := c.bus.Replicas()
	if replicas > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, streamsWithin)
		defer cancel()
	}
	unopened := c.bus.UnopenedStreams()
	if c.events, err = c.history.Open(ctx, c.js, replicas, unopened); err != nil {
		return err
	}
	if c.archives, err = store.Open(ctx, c.js, replicas); err != nil {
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
	if err != nil {
		return err
	}
	if err := c.openFiles(ctx, replicas); err != nil {
		return err
	}
	if c.files.IsShut() {
		unopened = slices.DeleteFunc(unopened, filestore.HasStream)
	}
	return recovery.MendDescriptions(ctx, c.js, unopened)
}

func (c *Controller) openProvider(ctx context.Context) (err error) {
	env := c.ProviderEnv()
	if !c.OnlyDown {
		if env.Registries, err = c.Config.Registries.Load(); err != nil {
			return err
		}
	}
	env.ClusterID, env.JoinToken, env.Connect = c.events.ClusterID(), c.joinSecret.Token, c.bus.Connect
	env.TLS, env.CA = c.trust.server, c.trust.ca
	c.cells = &provisioning.Cells{Config: c.Config, Env: env, Store: &c.store, Vault: c.vault}
	c.onStop(c.cells.Close)
	return c.cells.Open(ctx)
}

func (c *Controller) replay(ctx context.Context) error {
	settings, err := c.registryConfig()
	if err != nil {
		return err
	}
	c.observer.observe()
	c.registry = registry.New(settings, c.store, c.Log)
	return c.history.Replay(ctx, c.registry)
}

func (c *Controller) startActors(ctx context.Context) error {
	if err := c.history.CheckOutput(ctx, c.output); err != nil {
		return err
	}
	if c.OnlyDown {
		c.registry.StayDown()
	}
	owing := c.registry.Resume()
	if c.OnlyDown && c.Paused() {
		return errors.New("the log has been restored, and nothing is ended before it is resumed; run up, then resume")
	}
	err := c.cells.Check(ctx, c.Cells())
	if err == nil && !c.OnlyDown {
		err = c.cells.SaveSettings()
	}
	if err == nil && !c.Paused() { // A restored log is too old to revive cells from.
		err = c.cells.Revive()
	}
	if err != nil {
		return err
	}
	c.disk.LimitOutput(c.output, c.Config.Output.MaxTotal)
	c.system = actors.New(actors.Config{
		Kinds: registry.Kinds, New: c.newReactor, Outside: c.measured(c.outside), Restarting: c.metrics.ActorRestarted, Log: c.Log,
	})
	c.makeServices()
	c.onStop(func() {
		c.system.Stop()
		if c.shutdown.LeftNothing() {
			c.cells.ForgetSettings()
		}
	})
	close(c.resumed)
	for _, address := range owing {
		c.system.Spawn(address)
	}
	c.conn.SetDisconnectErrHandler(func(*nats.Conn, error) { c.linkChanged() })
	c.conn.SetReconnectHandler(func(*nats.Conn) { c.linkChanged() })
	c.cells.EndForeign(c.system)
	return nil
}

func (c *Controller) makeServices() {
	c.enrolment = &enrolment.Service{
		System: c.system, Store: &c.store, Events: c.events, Secret: c.joinSecret, Registry: c.registry, Provider: c.cells.Provider,
		Bus: c.bus, Conn: c.conn, CA: c.trust.own, PublicURL: c.Config.PublicURL(), Servers: c.NATS, Log: c.Log,
	}
	c.backups = &maintenance.Backups{
		Life: c.life, Dir: c.Dir, SecretsKey: c.secretsKey(), Conn: c.conn,
		Archives: c.archives, Vault: c.vault, Files: c.files, Registry: c.registry, Store: &c.store, System: c.system,
	}
	c.archiver = &maintenance.Archiver{
		Life: c.life, Dir: c.Dir, Events: c.events, Archives: c.archives, Registry: c.registry, System: c.system,
		Backups: c.backups, Space: c.bus.Space, Followed: c.history.Followed, Log: c.Log,
	}
	c.shutdown = &maintenance.Shutdown{
		Life: c.life, Registry: c.registry, Store: &c.store, System: c.system, Cloud: c.cells.Cloud,
		Busy: c.users.Busy, ServingSince: time.Now(), Drained: func() { close(c.drained) }, Log: c.Log,
	}
	c.denials = denials.New(c.commit, c.hasRoomToSpare)
	c.agents = gateway.Cells{
		Conn: c.conn, System: c.system, Store: &c.store, Output: c.output, Vault: c.vault, Cloud: c.cells.Cloud,
		Heartbeat: c.Config.Health.Heartbeat.Duration, MaxOutputPerPod: c.Config.Output.MaxPerPod.Value(),
		Active: c.active, PressedFor: c.disk.PressedFor, Files: c.files, Log: c.Log,
	}
	for _, pool := range c.Config.WarmPools {
		c.agents.WarmImages = append(c.agents.WarmImages, pool.Images...)
	}
	c.deposits = gateway.NewDeposits(c.life, &c.agents)
	stored := indexer.History{Events: c.events, Archives: c.archives, Cluster: c.registry.Cluster}
	c.users = gateway.Users{
		Conn: c.conn, System: c.system, Store: &c.store, Events: c.events, Output: c.output, Vault: c.vault, Archives: c.archives,
		Catalog: c.cells.Catalog, Sites: c.cells.Sites(), Cloud: c.cells.Cloud, Architecture: c.cells.Architecture,
		Sender: c.bus.Sender, Roster: c.observer.currentRoster, AdminKey: c.adminKey, MakeToken: c.enrolment.MakeToken,
		Active: c.active, Closed: c.closed, Crowded: c.crowded, RoomFor: c.roomFor, Unwritable: c.disk.Unwritable,
		Registry: c.registry, Archiver: c.archiver, Backups: c.backups, Shutdown: c.shutdown, Files: c.files, Leases: &c.leases,
		CommandsPerSecond: c.Config.Limits.CommandsPerSecond, Denials: c.denials, Log: c.Log,
		Indexer: indexer.New(c.Dir.Index(), stored, c.hasRoomToSpare, c.Log),
	}
}

func (c *Controller) startJobs(ctx context.Context) error {
	c.history.Follow(c.life, c.system)
	c.onStop(c.history.KeepMarking(c.output, c.LastingCells))
	c.inBackground(func(ctx context.Context) { c.history.KeepSnapshotting(ctx, c.snapshotAfter, c.archiver.IsRunning) })
	c.inBackground(func(ctx context.Context) { c.users.Indexer.Run(ctx, c.history.Followed) })
	if !c.OnlyDown {
		c.inBackground(c.archiver.KeepArchiving)
		c.inBackground(c.files.Run)
		c.inBackground(func(ctx context.Context) { c.cells.Run(ctx, c.system) })
		c.inBackground(func(ctx context.Context) { c.disk.KeepRelieving(ctx, c.output, c.Paused) })
	}
	c.disk.Tend()
	c.inBackground(c.disk.KeepTending)
	if err := recovery.MendValues(ctx, &c.store, c.vault); err != nil {
		return err
	}
	c.inBackground(func(ctx context.Context) {
		lost, _ := recovery.LostValues(ctx, &c.store, c.vault) // A loss that is missed here shows at its first use.
		for _, key := range lost {
			c.Log.Error("the store is damaged, and has lost the values of " + key.String() + "; apply it again")
		}
	})
	return nil
}

// linkChanged keeps the healthcheck from holding this controller's own outage against the nodes.
func (c *Controller) linkChanged() {
	if isClosed(c.resumed) {
		c.system.Tell(protocol.Healthcheck, protocol.LinkChanged{Up: c.conn.IsConnected() && c.active()})
	}
}

func (c *Controller) serve(context.Context) error {
	c.onStop(c.denials.Close)
	if err := c.serveFiles(); err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	err := errors.Join(c.agents.Serve(), c.bus.ServeEnrolment(c.conn, c.enrolment.Answer), c.bus.GuardReplay(c.conn, c.denials.Note),
		c.users.Serve(c.life))
	if c.NATS != "" {
		c.onStop(c.users.Withdraw)
		err = errors.Join(err, c.bus.Admit(c.conn, c.login), c.bus.Police(c.life, c.observer.nodeKeys))
	}
	if err := errors.Join(err, c.conn.Flush()); err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	c.metrics.Registry.MustRegister(c.census())
	if !c.OnlyDown {
		c.shutdown.Resume(c.NATS != "", c.startedAt)
	}
	c.serving.Store(true)
	return c.noteAddress()
}

func (c *Controller) commit(ctx context.Context, command reactor.Message, origin reactor.Origin) error {
	_, err := c.system.Ask(ctx, command, origin)()
	return err
}

// carry takes a message out of the actors: to the log, the provider, the vault or an agent.
func (c *Controller) carry(ctx context.Context, request reactor.Request) (reactor.Result, error) {
	if !c.active() {
		return nil, fault.New(fault.Unreachable, "this controller's lease has run out")
	}
	switch to := request.Message.To(); to {
	case entity.LogAddress:
		c.disk.NoteWrite()
		return entity.ServeLog(ctx, c.events, request.Message)
	case protocol.Provider:
		return c.callProvider(ctx, request.Message)
	case protocol.Leases:
		return c.leases.Await(ctx, request.Message.(protocol.AwaitRenewal), func() bool { return c.serving.Load() && c.conn.IsConnected() })
	case protocol.Registries:
		return c.cells.Architecture(ctx, request.Message.(protocol.AskArchitecture).Pod), nil
	case protocol.Files:
		return c.files.Choose(ctx, request.Message.(protocol.ChooseInputs))
	case protocol.Vault:
		erase := request.Message.(protocol.EraseValues)
		return nil, c.backups.Remove(func() error { return c.vault.Erase(ctx, erase.Key, erase.Below) })
	default:
		if to.Kind != protocol.KindAgent {
			return nil, fault.New(fault.Permanent, "nothing lives at the address %s", to)
		}
		return c.callAgent(ctx, request.Message)
	}
}

func (c *Controller) callAgent(ctx context.Context, message reactor.Message) (reactor.Result, error) {
	switch m := message.(type) {
	case protocol.AskSlotReport:
		return agentrpc.RequestSlotReport(ctx, c.conn, m.Node)
	case protocol.AwaitSessionEnd:
		return agentrpc.RequestSessionEnd(ctx, c.conn, m)
	}
	return agentrpc.Request(ctx, c.conn, message.To().Name, agentrpc.ToAgent, c.withLoadedImages(message))
}
