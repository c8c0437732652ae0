package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/config"
	"github.com/cellactor/cellactor/internal/datadir"
	"github.com/cellactor/cellactor/internal/durable"
	"github.com/cellactor/cellactor/internal/loopback"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/provider/ec2"
	"github.com/cellactor/cellactor/internal/provider/ec2/identity"
)

const (
	// refreshRetry is the pause after a survey that failed.
	refreshRetry = 5 * time.Minute
	// downloadTimeout bounds what a stalled download of the agent holds.
	downloadTimeout = 10 * time.Minute
)

func (o Options) ec2Options(clusterID string, ca []byte) (ec2.Options, error) {
	agents, err := ec2.FindAgents(o.AgentCommand[0])
	return ec2.Options{
		EC2: o.Config.EC2, ClusterID: clusterID, CacheFile: o.Dir.CloudCache(), Agents: agents, CA: ca,
		Heartbeat: o.Config.Health.Heartbeat.Duration, JoinWithin: o.Config.Deadlines.Boot.Duration, Log: o.Log,
	}, err
}

func (c *Controller) openEC2(ctx context.Context) error {
	options, err := c.ec2Options(c.events.ClusterID(), c.trust.ca)
	if err != nil {
		return err
	}
	c.undo = append(c.undo, options.Agents.Close)
	if c.ec2, err = ec2.Open(ctx, options); err != nil {
		return err
	}
	c.provider, c.inspections.slots = c.ec2, make(chan struct{}, maxInspections)
	c.users.Cloud, c.users.Architecture, c.cells.Cloud = c.ec2, c.architectureOf, c.ec2
	for _, pool := range c.Config.WarmPools {
		c.cells.WarmImages = append(c.cells.WarmImages, pool.Images...)
	}
	if c.OnlyDown {
		return nil
	}
	for _, gap := range c.ec2.Gaps() {
		c.Log.Warn(gap)
	}
	if options.AgentURL != "" {
		return nil
	}
	return c.serveAgents(options.Agents)
}

func listenForAgents(listen string) (net.Listener, error) {
	listener, err := net.Listen("tcp", ec2.NextPort(listen))
	if err != nil {
		return nil, fmt.Errorf("cells fetch their agent from the port after that of --listen; free it, or set ec2.agentURL: %w", err)
	}
	return listener, nil
}

func (c *Controller) serveAgents(agents ec2.Agents) error {
	listener, err := listenForAgents(c.Listen)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: agents, TLSConfig: c.trust.server.Clone(), ErrorLog: slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug),
		ReadTimeout: 10 * time.Second, WriteTimeout: downloadTimeout,
	}
	go func() { _ = server.ServeTLS(listener, "", "") }() // It ends only when it is closed.
	c.undo = append(c.undo, func() { server.Close(); listener.Close() })
	return nil
}

// keepCatalogFresh follows prices and images for as long as the controller runs.
func (c *Controller) keepCatalogFresh() {
	for wait := time.Until(c.ec2.RefreshAt()); ; wait = max(time.Until(c.ec2.RefreshAt()), refreshRetry) {
		if !backoff.Sleep(c.life, wait) {
			return
		}
		err := c.ec2.Refresh(c.life)
		if err == nil {
			err = c.loadCatalog(c.life)
		}
		if err == nil {
			c.system.Tell(protocol.Dispenser, protocol.Replan{})
		} else if c.life.Err() == nil {
			c.Log.Warn("the instance types and prices could not be refreshed, so the last ones stand", "error", err)
		}
	}
}

func (c *Controller) identify(ctx context.Context, token string) (events.Machine, error) {
	if c.ec2 == nil || !identity.IsToken(token) {
		return c.joinSecret.Verify(token)
	}
	return c.ec2.Identify(ctx, token, func(id string) events.Machine { return c.store.Nodes.Get(events.NodeKey(id)).State.Machine })
}

// savedSettings are all that it takes to end the instances of a controller that has stopped.
type savedSettings struct {
	Account string        `json:"account"`
	Listen  string        `json:"listen"`
	Config  config.Config `json:"config"`
}

// saveSettings comes before the first launch, and is undone once a down has left nothing.
func (c *Controller) saveSettings() error {
	path := c.Dir.CloudSettings()
	if c.ec2 == nil {
		return os.RemoveAll(path)
	}
	c.undo = append(c.undo, func() {
		if left := c.remaining(); c.shutdown.begun.Load() && left.None() && left.Quarantined == 0 {
			_ = os.Remove(path) // If it stays, the next down only does more work.
		}
	})
	if c.OnlyDown {
		return nil
	}
	saved := savedSettings{c.provider.Traits().Account, c.Listen, c.Config}
	saved.Config.EC2.Region = c.ec2.Region // It may have come from an environment that down does not have.
	text, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, text)
}

// readSettings gives nil unless a controller may have left instances.
func (o Options) readSettings() (*savedSettings, error) {
	text, err := os.ReadFile(o.Dir.CloudSettings())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	saved := savedSettings{Config: config.Default()}
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s; run up with the last configuration, and then down: %w", o.Dir.CloudSettings(), err)
	}
	return &saved, nil
}

// RestoreSettings gives o the configuration and the address of a controller that
// may have left instances, and reports whether there was one.
func (o *Options) RestoreSettings() (bool, error) {
	saved, err := o.readSettings()
	if saved != nil {
		o.Listen, o.Config = saved.Listen, saved.Config
	}
	return saved != nil, err
}

// checkOrders is for the instances that the log has only as an open launch, which
// names no provider and no account. Settings that cannot be read are about to be replaced.
func (c *Controller) checkOrders() error {
	saved, _ := c.readSettings()
	if ordered := c.Cells(); saved != nil && ordered > 0 && saved.Account != c.provider.Traits().Account {
		return fmt.Errorf("the log has %d cells on order from the provider %s, in the account and region %s; end them with cellactor down, and the credentials that they were ordered with",
			ordered, ec2.Name, saved.Account)
	}
	return nil
}

// CheckEC2 checks what a controller needs of its AWS account and, unless it is
// running, of this machine.
func (o Options) CheckEC2(ctx context.Context, running bool) []provider.Check {
	// The files of a real start are not made by a check.
	scratch, err := os.MkdirTemp("", "cellactor-doctor-")
	if err != nil {
		return []provider.Check{provider.Required("certificate", err)}
	}
	defer os.RemoveAll(scratch)
	o.Dir = datadir.Dir(scratch)
	trust, err := o.secure()
	checks := []provider.Check{provider.Required("certificate", err)}
	if !running && o.Config.EC2.AgentURL == "" {
		listener, err := listenForAgents(o.Listen)
		if checks = append(checks, provider.Required("agents' port", err)); err == nil {
			listener.Close()
		}
	}
	if problem := o.Unreachable(); problem != "" && !running {
		checks = append(checks, provider.Check{Name: "controllerURL", Problem: problem})
	}
	options, agentErr := o.ec2Options("doctor", trust.ca)
	if agentErr != nil || err != nil {
		return append(checks, provider.Required("agents", agentErr))
	}
	defer options.Agents.Close()
	return append(checks, ec2.Doctor(ctx, options, o.Config.Limits.MaxCells)...)
}

// Unreachable says why cells may not reach the controller, as far as its settings tell.
func (o Options) Unreachable() string {
	if host, _, _ := net.SplitHostPort(o.Listen); o.NATS == "" && o.Config.Provider == ec2.Name && loopback.Is(host) {
		return fmt.Sprintf("the controller listens on loopback, so cells reach %s only if something forwards it", o.Config.EC2.ControllerURL)
	}
	return ""
}
