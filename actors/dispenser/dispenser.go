// Package dispenser matches waiting pods to free hosts and idle cells, orders cells and retires
// them, and keeps the warm pools. It only proposes: nodes and launches decide,
// so nothing that it holds in memory has to survive it.
package dispenser

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/placement"
	"github.com/cellactor/cellactor/internal/provider"
)

// Config is what the dispenser may buy.
type Config struct {
	// Catalog gives the current one. A change is followed by a protocol.Replan.
	Catalog  func() provider.Catalog
	Admit    placement.Admission
	Pools    []Pool
	MaxCells int
	// MaxCostPerHour is in US dollars, and 0 for no limit.
	MaxCostPerHour float64
	// Registries are for the pools' images.
	Registries workload.Registries
}

// A Pool is a number of idle cells to keep, with images pulled ahead.
type Pool struct {
	// InstanceType is empty for the type that a pod with no requests gets.
	InstanceType string
	Count        int
	Images       []string
}

type dispenser struct {
	env    reactor.Env
	config Config

	catalog   catalog
	queue     queue
	inventory inventory
	hosts     hosts
	// daemons has the DaemonSets that are not being deleted.
	daemons map[events.Key]daemonSet
	// backoffs holds the reasons not to order some shape of cell just now.
	backoffs map[scope]*backoffState
	// idleBuffers lets each plan reuse the slices in which the last plan listed the idle cells.
	idleBuffers map[events.Shape][]*cell

	// deletions are those of sets that are under way, and draining says that one is a down.
	deletions protocol.Deletions
	draining  bool

	scheduled bool
	wakeAt    time.Time
	stopWake  reactor.Cancel
}

// New makes the dispenser.
func New(env reactor.Env, config Config) reactor.Reactor {
	inventory := newInventory()
	return &dispenser{
		env: env, config: config, catalog: newCatalog(config.Catalog(), config.Pools),
		queue: newQueue(inventory.cells), inventory: inventory, hosts: hosts{byName: map[string]*host{}},
		daemons: map[events.Key]daemonSet{}, backoffs: map[scope]*backoffState{},
		idleBuffers: map[events.Shape][]*cell{}, deletions: protocol.Deletions{},
	}
}

func (d *dispenser) Start() { d.planSoon() }

func (d *dispenser) Receive(request reactor.Request) {
	switch m := request.Message.(type) {
	case protocol.PodSummary:
		d.podChanged(m)
	case protocol.NodeSummary:
		d.nodeChanged(m)
	case protocol.LaunchSummary:
		d.launchChanged(m)
	case protocol.DaemonSetSummary:
		d.daemonSetChanged(m)
	case protocol.AskForSlot:
		d.asked(m, request)
	case protocol.AskOutlook:
		request.Reply(reactor.Answer(m, d.queue.outlookOf(m.Pod), nil))
	case protocol.Replan:
		d.replan()
	case protocol.DeletionSummary:
		d.deletionChanged(m)
	default:
		request.Reply(nil, fmt.Errorf("the dispenser does not take %T", m))
	}
}

type daemonSet struct {
	placement.Daemon
	slot    string
	applied uint64
}

func (d *dispenser) daemonSetChanged(set protocol.DaemonSetSummary) {
	switch known, has := d.daemons[set.Key]; {
	case set.Quarantined, set.Deleting && !has, !set.Deleting && known.applied == set.Applied:
		return
	case set.Deleting:
		delete(d.daemons, set.Key)
	default:
		d.daemons[set.Key] = daemonSet{placement.DaemonOf(set.Template(), d.config.Admit), protocol.DaemonSlot(set.Key), set.Applied}
	}
	d.replan()
}

func (d *dispenser) replan() {
	catalog := d.config.Catalog()
	for _, key := range slices.SortedFunc(maps.Keys(d.daemons), events.Key.Compare) {
		catalog.Daemons = append(catalog.Daemons, d.daemons[key].Daemon)
	}
	d.catalog = newCatalog(catalog, d.warmPools())
	for _, h := range d.hosts.ordered {
		h.overhead = d.overheadOf(h.NodeSummary)
	}
	for _, w := range d.queue.ordered {
		w.told.forget()
		w.hostless = false
		if w.options != nil && w.onCells == nil {
			w.options = d.catalog.optionsFor(w.need)
		}
	}
	d.planSoon()
}

func (d *dispenser) podChanged(pod protocol.PodSummary) {
	if protocol.IsDaemonSlot(pod.Claim.Slot) {
		return
	}
	if cell := d.inventory.cells[pod.Claim.Node]; cell != nil && pod.Refused {
		cell.refused = true
	}
	held := d.queue.interestOf(pod.Key)
	arrived, changed := d.queue.update(pod)
	if w := d.queue.waiters[pod.Key]; w != nil {
		d.judge(w)
	}
	if held != d.queue.interestOf(pod.Key) {
		d.reconsider(held.node)
	} else if arrived == nil && !pod.Refused && d.inventory.cells[held.node] != nil {
		return // The pod has at most taken up its offer, which the last plan has already counted.
	}
	if arrived != nil {
		d.measure(arrived)
	}
	if changed {
		d.planSoon()
	}
}

// measure works out which cells a waiter could run on. If the provider sells several architectures and the pod
// names none, the pod's images decide.
func (d *dispenser) measure(w *waiter) {
	w.need, w.footprint, w.hostless = d.catalog.NeedOf(w.pod.Pod), placement.FootprintOf(w.pod.Pod), false
	w.told.forget()
	w.onCells, w.onHosts = d.config.Admit(w.pod.Pod)
	if w.onCells != nil {
		w.options = &options{unfit: w.onCells}
		return
	}
	if !d.catalog.Cloud || w.need.Architecture != "" {
		w.options = d.catalog.optionsFor(w.need)
		return
	}
	reactor.Ask(d.env, reactor.Call{}, protocol.AskArchitecture{Pod: w.pod.Pod}, func(architecture string, _ error) {
		w.need.Architecture = architecture
		w.options = d.catalog.optionsFor(w.need)
		d.planSoon()
	})
}

func (d *dispenser) asked(ask protocol.AskForSlot, request reactor.Request) {
	w := d.queue.waiters[ask.Pod]
	if w == nil || string(w.pod.Pod.UID) != ask.UID || w.pod.Wants != ask.Attempt {
		request.Reply(nil, commands.Refuse(commands.Unavailable, "%s is not waiting", ask.Pod))
		return
	}
	w.reply, w.asked = request.Reply, true
	if !d.keepsCell(w) {
		d.planSoon()
	}
}

func (d *dispenser) nodeChanged(node protocol.NodeSummary) {
	if node.Machine.IsHost() {
		d.hostChanged(node)
		return
	}
	before := d.inventory.update(node, d.catalog.Catalog)
	machine := node.Machine
	d.queue.mark(machine.ID)
	switch wasBooting := before != nil && before.booting(); {
	case wasBooting && node.Ending != nil && node.Ending.Reason != protocol.EndSurplus:
		d.bootFailed(machine, "cell "+machine.ID+" did not boot: "+node.Ending.Message)
	case wasBooting && unwell(node):
		d.bootFailed(machine, "cell "+machine.ID+" booted unwell")
	case wasBooting && ready(node):
		d.forgive(machine.Shape)
		if c := d.inventory.cells[machine.ID]; c != nil {
			c.fresh = true
		}
	case node.Terminated && before != nil:
		d.freeQuota(machine.Market)
	case before != nil && d.isTakenAsPlanned(before, node):
		return
	case before != nil && d.catalog.SharesMachine && before.overhead != shareOf(d.overheadOf(node)):
		// Its daemon pods take more or less of the machine.
	case before != nil && (len(d.queue.ordered) == 0 || !unused(node)) && before.standing == standingOf(node):
		return // Only its labels or its daemon pods have changed.
	}
	d.planSoon()
}

// isTakenAsPlanned reports whether the one change is that a cell has granted the claim that it was kept for.
func (d *dispenser) isTakenAsPlanned(before *cell, node protocol.NodeSummary) bool {
	holder, now := node.Slot(protocol.WorkloadSlot).Holder, standingOf(node)
	now.unused = true
	return holder != nil && before.standing == now && d.queue.claims[protocol.PodOf(*holder)].node == node.Machine.ID
}

func (d *dispenser) launchChanged(launch protocol.LaunchSummary) {
	// A launch that closed long ago is announced again whenever it is loaded, and must not start a new backoff.
	awaited := d.inventory.updateLaunch(launch, d.catalog.Catalog)
	if launch.Trouble != "" && (awaited || launch.Open) {
		d.backOff(launch)
	}
	d.planSoon()
}

// podsAMillisecond delays a plan by a millisecond for so many waiting pods, so that planning takes a small share of a core.
const podsAMillisecond = 50

// planSoon puts a plan behind the messages that have already arrived, so that
// a burst of pods shares one plan, and one launch.
func (d *dispenser) planSoon() {
	if d.scheduled {
		return
	}
	d.scheduled = true
	d.env.After(time.Duration(len(d.queue.ordered)/podsAMillisecond)*time.Millisecond, func() {
		d.scheduled = false
		d.plan()
	})
}

// planAt makes sure of a plan at a moment when time alone changes the outcome.
func (d *dispenser) planAt(moment time.Time) {
	if d.stopWake != nil {
		if !moment.Before(d.wakeAt) {
			return
		}
		d.stopWake()
	}
	d.wakeAt = moment
	d.stopWake = d.env.After(moment.Sub(d.env.Now()), func() {
		d.stopWake = nil
		d.plan()
	})
}

func waiting(reason, format string, args ...any) events.PodWaiting {
	return events.PodWaiting{Reason: reason, Message: fmt.Sprintf(format, args...)}
}
