package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cellactor/cellactor/actors/dispenser"
	"github.com/cellactor/cellactor/actors/healthcheck"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/pod/dispatch"
	"github.com/cellactor/cellactor/actors/registrar"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/fleet"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/provider/ec2"
	"github.com/cellactor/cellactor/internal/provider/fake"
	"github.com/cellactor/cellactor/internal/provider/local"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/workload"
)

func (c *Controller) openProvider(ctx context.Context) (err error) {
	switch c.Config.Provider {
	case fake.Name:
		return c.openFake()
	case ec2.Name:
		return c.openEC2(ctx)
	case provider.None:
		c.provider = provider.NoCells{}
		return nil
	}
	c.provider, err = local.New(local.Options{
		Dir: c.Dir.Cells(), Images: c.Dir.Images(), ClusterID: c.events.ClusterID(),
		Command: c.AgentCommand, AgentConfig: c.agentSettings, Log: c.Log,
	})
	return err
}

func (c *Controller) agentSettings(machine events.Machine) ([]byte, error) {
	token, err := c.joinSecret.Token(machine)
	if err != nil {
		return nil, err
	}
	size, _ := c.catalog.Load().Type(machine.InstanceType)
	return json.Marshal(uplink.Settings{
		Node: machine.ID, Token: token, URLFile: c.Dir.URL(), CA: c.trust.ca, Heartbeat: c.Config.Health.Heartbeat, Capacity: size.Capacity(),
	})
}

// sites adds to the provider's own limits what the configuration does not allow on
// a machine that is somebody's computer.
func (c *Controller) sites() manifest.Sites {
	restrict := func(traits provider.Traits, machine string) provider.Traits {
		refused := map[provider.Privilege]string{}
		for _, privilege := range provider.Privileges {
			if !slices.Contains(c.Config.Pods.Allow, privilege) {
				refused[privilege] = fmt.Sprintf("%s is somebody's computer; to allow it, add %s to pods.allow in the controller's configuration", machine, privilege)
			}
		}
		maps.Copy(refused, traits.Refused)
		traits.Refused = refused
		return traits
	}
	sites := manifest.Sites{
		Cells: c.provider.Traits(),
		Hosts: restrict(provider.Traits{Name: events.HostProvider, NoMountsToHost: provider.KeeperHasOwnMounts}, "a host"),
	}
	if sites.Cells.Name == local.Name {
		sites.Cells = restrict(sites.Cells, "a local cell")
	}
	return sites
}

// checkProvider keeps one provider from calling another's cells gone, which
// would leak them.
func (c *Controller) checkProvider() error {
	foreign := c.foreignCells(func(owner string) bool { return owner != fake.Name })
	if len(foreign) > 0 {
		return fmt.Errorf("the log has %d running cells of the provider %s; end them with cellactor down before changing to %s",
			len(foreign), foreign[0].State.Machine.Provider, c.Config.Provider)
	}
	if err := c.checkLocalCells(); err != nil {
		return err
	}
	account := c.provider.Traits().Account
	elsewhere := c.store.Nodes.Select(func(fold shell.Fold[node.State]) bool {
		return fold.State.Machine.Provider == c.Config.Provider && !fold.State.Terminated && fold.State.Machine.Account != account
	})
	if len(elsewhere) > 0 {
		return fmt.Errorf("the log has %d running cells in the account and region %s, and this is %s; end them with the credentials and the region that they were bought with",
			len(elsewhere), elsewhere[0].State.Machine.Account, account)
	}
	return c.checkOrders()
}

// checkLocalCells is for a cluster, whose log may have the cells of another machine or data directory.
func (c *Controller) checkLocalCells() error {
	if c.NATS == "" || c.Config.Provider != local.Name {
		return nil
	}
	for _, fold := range c.store.Nodes.Select(func(fold shell.Fold[node.State]) bool {
		return fold.State.Machine.Provider == local.Name && !fold.State.Terminated
	}) {
		fate, err := c.provider.Probe(c.life, fold.Key.Name)
		if _, absent := os.Stat(filepath.Join(c.Dir.Cells(), fold.Key.Name)); absent != nil && err == nil && !fate.Gone {
			return fmt.Errorf("the log has the local cell %s, which is not in %s; run up with the data directory that has it", fold.Key.Name, c.Dir)
		}
	}
	return nil
}

func (c *Controller) foreignCells(ownedBy func(provider string) bool) []*shell.Fold[node.State] {
	return c.store.Nodes.Select(func(fold shell.Fold[node.State]) bool {
		owner := fold.State.Machine.Provider
		return fold.State.Exists() && !fold.State.Terminated && !fold.State.Machine.IsHost() && owner != c.Config.Provider && ownedBy(owner)
	})
}

func (c *Controller) loadCatalog(ctx context.Context) error {
	catalog, err := provider.CatalogOf(ctx, c.provider)
	if err == nil {
		catalog.Labels, catalog.Taints = c.Config.Cells.Labels, c.Config.Cells.Taints
		c.catalog.Store(&catalog)
	}
	return err
}

// keepClosed spares a name that is soon used again, or a late message, a load from the log.
const keepClosed = 1000

func (c *Controller) fleetConfig(ctx context.Context) (fleet.Config, error) {
	if err := c.loadCatalog(ctx); err != nil {
		return fleet.Config{}, err
	}
	buying := dispenser.Config{Catalog: func() provider.Catalog { return *c.catalog.Load() }, Admit: c.sites().Where, MaxCells: c.Config.Limits.MaxCells}
	for i, pool := range c.Config.WarmPools {
		if _, err := buying.Catalog().Warm(pool.InstanceType); err != nil {
			return fleet.Config{}, commands.RefuseField(fmt.Sprintf("warmPools[%d].instanceType", i), "on the provider %s, %v", c.Config.Provider, err)
		}
		buying.Pools = append(buying.Pools, dispenser.Pool(pool))
	}
	if limit := c.Config.Limits.MaxCostPerHour; limit != nil {
		buying.MaxCostPerHour = *limit
	}
	launching := launch.Rules{Deadline: c.Config.Deadlines.Boot.Duration}
	if c.ec2 != nil {
		launching.Settle, launching.Since, launching.OnlyDown = ec2.Settle, time.Now(), c.OnlyDown
	}
	health := c.Config.Health
	expected := registrar.Config{ListEvery: health.ListEvery.Duration, Complete: !c.OnlyDown}
	for _, host := range c.Config.Nodes.Declared() {
		expected.Static = append(expected.Static, protocol.Declaration(host, events.FromConfiguration))
	}
	if _, finds := c.provider.(provider.Finder); finds {
		expected.Discover = c.Config.Nodes.Pattern()
	}
	return fleet.Config{
		Pod: pod.Rules{
			Preparation: []string{dispatch.Sandbox}, StartDeadline: c.Config.Deadlines.Start.Duration, LostAfter: health.LostAfter.Duration,
			DNS:   workload.DNS{Servers: c.Config.Pods.ClusterDNS, Domain: c.Config.Pods.ClusterDomain},
			Cloud: c.ec2 != nil, DefaultProfile: c.Config.EC2.InstanceProfile, KeepFinished: c.Config.Pods.KeepFinished.Duration,
		},
		Node: node.Rules{
			BootDeadline: c.Config.Deadlines.Boot.Duration, Heartbeat: health.Heartbeat.Duration,
			CellLabels: c.Config.Cells.Labels, CellTaints: c.Config.Cells.Taints,
		},
		Registrar: expected,
		Launch:    launching,
		Dispenser: buying,
		Health:    healthcheck.Config{Heartbeat: health.Heartbeat.Duration, UnknownAfter: health.UnknownAfter.Duration, LostAfter: health.LostAfter.Duration},
		ListEvery: health.ListEvery.Duration, KeepClosed: cmp.Or(c.KeepClosed, keepClosed),
	}, nil
}
