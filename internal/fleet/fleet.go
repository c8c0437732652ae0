// Package fleet puts the controller's reactors together: which one lives at
// which address, what it starts from, and who hears of its commits. The product
// and the simulator both run what it builds.
package fleet

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cellactor/cellactor/actors/cluster"
	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/dispenser"
	"github.com/cellactor/cellactor/actors/healthcheck"
	"github.com/cellactor/cellactor/actors/inventory"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/registrar"
	"github.com/cellactor/cellactor/actors/restorer"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/actors/token"
	"github.com/cellactor/cellactor/actors/values"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/placement"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// Config holds each actor's settings.
type Config struct {
	Pod       pod.Rules
	Node      node.Rules
	Launch    launch.Rules
	Dispenser dispenser.Config
	Health    healthcheck.Config
	Registrar registrar.Config
	// ListEvery is how often the provider's machines are listed.
	ListEvery time.Duration
	// KeepClosed is how many closed pods, cells and launches stay in memory, of each.
	KeepClosed int
}

// An Observer sees each entity once after the replay, and then after each of
// its commits. It is called from many actors at once, and may keep a fold but not change it.
type Observer interface {
	Pod(*shell.Fold[pod.State])
	Node(*shell.Fold[node.State])
	Launch(*shell.Fold[launch.State])
	Values(*shell.Fold[values.State])
	DaemonSet(*shell.Fold[daemonset.State])
	Roster(*shell.Fold[roster.State])
	// Forget is for a closed entity. It is seen again, closed or not, if it is loaded again.
	Forget(events.Key)
}

// Kinds are those of the addresses at which New has a reactor.
var Kinds = []events.Kind{
	events.KindPod, events.KindNode, events.KindLaunch, events.KindSecret, events.KindConfigMap, events.KindDaemonSet, events.KindToken, events.KindCluster, events.KindRoster,
	protocol.Dispenser.Kind, protocol.Healthcheck.Kind, protocol.Inventory.Kind, protocol.Registrar.Kind, protocol.Daemons.Kind, protocol.Restorer.Kind,
}

// A Fleet is one controller's reactors.
type Fleet struct {
	config   Config
	log      *slog.Logger
	entities map[events.Kind]entities
	cluster  *table[cluster.State]
	launches *table[launch.State]
	observer Observer
	paused   atomic.Bool
	// kept counts commits.
	kept atomic.Int64

	mu sync.Mutex
	// summaries has the latest of each live entity, for an actor that starts.
	summaries map[events.Key]protocol.Summary
}

// New makes a fleet with no history.
func New(config Config, observer Observer, log *slog.Logger) *Fleet {
	if config.Dispenser.Admit == nil {
		config.Dispenser.Admit = placement.Anywhere
	}
	f := &Fleet{config: config, log: log, observer: observer, summaries: map[events.Key]protocol.Summary{}}
	f.cluster = newTable(f, cluster.Rules{}, func(*shell.Fold[cluster.State]) {}, nil)
	f.launches = newTable(f, config.Launch, observer.Launch, summarizeLaunch, protocol.Dispenser, protocol.Inventory).forgetting()
	f.entities = map[events.Kind]entities{
		events.KindCluster:   f.cluster,
		events.KindPod:       newTable(f, config.Pod, observer.Pod, summarizePod, protocol.Dispenser, protocol.Healthcheck, protocol.Daemons).forgetting(),
		events.KindNode:      newTable(f, config.Node, observer.Node, summarizeNode, protocol.Dispenser, protocol.Healthcheck, protocol.Inventory, protocol.Registrar, protocol.Daemons).forgetting(),
		events.KindDaemonSet: newTable(f, daemonset.Rules{}, observer.DaemonSet, summarizeDaemonSet, protocol.Dispenser, protocol.Daemons),
		events.KindToken:     newTable(f, token.Rules{}, func(*shell.Fold[token.State]) {}, nil),
		events.KindRoster:    newTable(f, roster.Rules{}, observer.Roster, nil),
		events.KindLaunch:    f.launches,
		events.KindSecret:    newTable(f, values.Rules{}, observer.Values, nil),
		events.KindConfigMap: newTable(f, values.Rules{}, observer.Values, nil),
	}
	return f
}

// Cluster gives the state of that entity.
func (f *Fleet) Cluster() cluster.State { return f.cluster.get(events.ClusterKey).State }

// IsNews reports whether a record is ahead of its entity's fold. If so, the entity
// must be sent a shell.Stored.
func (f *Fleet) IsNews(record events.Record) bool {
	table, known := f.entities[record.Key.Kind]
	return known && table.isNews(record)
}

// TakeOver tells a standby, before Resume, until when another controller may have sent launches.
func (f *Fleet) TakeOver(at time.Time) {
	if rules := f.config.Launch; !rules.Since.IsZero() {
		rules.Since = at
		f.launches.rules = rules
	}
}

// Resume ends the replay, and gives the addresses whose reactors have work to
// do. The others can wait for their first message.
func (f *Fleet) Resume() []reactor.Address {
	for _, kind := range slices.Sorted(maps.Keys(f.entities)) {
		f.entities[kind].resume()
	}
	if f.paused.Store(f.Cluster().Paused); f.Paused() {
		return []reactor.Address{protocol.Restorer}
	}
	return f.owing()
}

var proposers = []reactor.Address{protocol.Dispenser, protocol.Healthcheck, protocol.Inventory, protocol.Registrar, protocol.Daemons}

func (f *Fleet) owing() []reactor.Address {
	addresses := slices.Clone(proposers)
	for _, kind := range slices.Sorted(maps.Keys(f.entities)) {
		addresses = append(addresses, f.entities[kind].owing()...)
	}
	return addresses
}

// New makes the reactor of an address whose kind is one of Kinds.
func (f *Fleet) New(address reactor.Address, env reactor.Env) reactor.Reactor {
	if f.Paused() && slices.Contains(proposers, address) {
		return &sleeper{fleet: f, address: address, env: env}
	}
	switch address {
	case protocol.Dispenser:
		return f.brief(address, dispenser.New(env, f.config.Dispenser))
	case protocol.Healthcheck:
		return f.brief(address, healthcheck.New(env, f.config.Health))
	case protocol.Inventory:
		return f.brief(address, inventory.New(env, f.config.ListEvery, f.IsStranger))
	case protocol.Restorer:
		return restorer.New(env, f)
	case protocol.Registrar:
		return f.brief(address, registrar.New(env, f.config.Registrar))
	case protocol.Daemons:
		return f.brief(address, daemonset.NewKeeper(env, f.config.Dispenser.Admit))
	}
	table, known := f.entities[address.Kind]
	if !known {
		panic(fmt.Sprintf("no reactor lives at %s", address))
	}
	return table.newShell(address, env)
}

// Cells counts the cells that exist or are on order, but for the nodes named.
func (f *Fleet) Cells(except map[string]bool) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	cells, ordered := 0, map[string]int{}
	for key, summary := range f.summaries {
		switch s := summary.(type) {
		case protocol.LaunchSummary:
			ordered[s.ID] += s.Count
		case protocol.NodeSummary:
			if ordered[s.Machine.Launch]--; !except[key.Name] && !s.Machine.IsHost() {
				cells++
			}
		}
	}
	for _, outstanding := range ordered {
		cells += max(outstanding, 0)
	}
	return cells
}

// OpenLaunches gives them in order of name.
func (f *Fleet) OpenLaunches() (open []protocol.LaunchSummary) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, summary := range f.summaries {
		if s, isLaunch := summary.(protocol.LaunchSummary); isLaunch {
			open = append(open, s)
		}
	}
	slices.SortFunc(open, func(a, b protocol.LaunchSummary) int { return a.To().Compare(b.To()) })
	return open
}

func sortedKeys[V any](m map[events.Key]V) []events.Key {
	return slices.SortedFunc(maps.Keys(m), events.Key.Compare)
}
