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
	"github.com/cellactor/cellactor/internal/placement"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/reactor"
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

	menu  menu
	queue queue
	stock stock
	hosts hosts
	// daemons has the DaemonSets that stand.
	daemons map[events.Key]daemonSet
	// setbacks holds the reasons not to order something just now.
	setbacks map[scope]*setback
	// shelfRoom is the memory of each kind's idle cells, which one plan leaves to the next.
	shelfRoom map[events.Shape][]*cell

	draining  bool
	scheduled bool
	wakeAt    time.Time
	stopWake  reactor.Cancel
}

// New makes the dispenser.
func New(env reactor.Env, config Config) reactor.Reactor {
	stock := newStock()
	return &dispenser{
		env: env, config: config, menu: newMenu(config.Catalog(), config.Pools),
		queue: newQueue(stock.cells), stock: stock, hosts: hosts{byName: map[string]*host{}}, daemons: map[events.Key]daemonSet{}, setbacks: map[scope]*setback{},
		shelfRoom: map[events.Shape][]*cell{},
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
		request.Reply(d.queue.outlookOf(m.Pod), nil)
	case protocol.Replan:
		d.replan()
	case protocol.Drain:
		if !d.draining {
			d.draining, d.config.Pools = true, nil
			d.replan()
		}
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
	d.menu = newMenu(catalog, d.config.Pools)
	for _, h := range d.hosts.ordered {
		h.overhead = d.overheadOf(h.NodeSummary)
	}
	for _, w := range d.queue.ordered {
		w.told.forget()
		if w.hostless = false; w.options != nil && w.onCells == nil {
			w.options = d.menu.optionsFor(w.need)
		}
	}
	d.planSoon()
}

func (d *dispenser) podChanged(pod protocol.PodSummary) {
	if protocol.IsDaemonSlot(pod.Claim.Slot) {
		return
	}
	if cell := d.stock.cells[pod.Claim.Node]; cell != nil && pod.Refused {
		cell.refused = true
	}
	held := d.queue.interestOf(pod.Key)
	arrived, changed := d.queue.update(pod)
	if held != d.queue.interestOf(pod.Key) {
		d.reconsider(held.node)
	} else if arrived == nil && !pod.Refused && d.stock.cells[held.node] != nil {
		return // At most it has taken its offer, which the last plan has counted on.
	}
	if arrived != nil {
		d.measure(arrived)
	}
	if changed {
		d.planSoon()
	}
}

// measure finds what a waiter could run on. Where there is a choice of
// architectures and the pod has not made it, its images do.
func (d *dispenser) measure(w *waiter) {
	w.need, w.footprint, w.hostless = d.menu.catalog.NeedOf(w.pod.Pod), placement.FootprintOf(w.pod.Pod), false
	w.told.forget()
	if w.onCells, w.onHosts = d.config.Admit(w.pod.Pod); w.onCells != nil {
		w.options = &options{unfit: w.onCells}
		return
	}
	if !d.menu.catalog.Cloud || w.need.Architecture != "" {
		w.options = d.menu.optionsFor(w.need)
		return
	}
	d.env.Call(reactor.Call{Message: protocol.AskArchitecture{Pod: w.pod.Pod}}, func(result reactor.Result, _ error) {
		w.need.Architecture, _ = result.(string)
		w.options = d.menu.optionsFor(w.need)
		d.planSoon()
	})
}

func (d *dispenser) asked(ask protocol.AskForSlot, request reactor.Request) {
	w := d.queue.waiters[ask.Pod]
	if w == nil || string(w.pod.Pod.UID) != ask.UID || w.pod.Wants != ask.Attempt {
		request.Reply(nil, commands.Refuse(commands.Unavailable, "%s is not waiting", ask.Pod))
		return
	}
	if w.reply, w.asked = request.Reply, true; !d.keepsCell(w) {
		d.planSoon()
	}
}

func (d *dispenser) nodeChanged(node protocol.NodeSummary) {
	if node.Machine.IsHost() {
		d.hostChanged(node)
		return
	}
	before, machine := d.stock.update(node, d.menu.catalog), node.Machine
	d.queue.mark(machine.ID)
	switch wasBooting := before != nil && before.booting(); {
	case wasBooting && node.Ending != nil && node.Ending.Reason != protocol.EndSurplus:
		d.bootFailed(machine, "cell "+machine.ID+" did not boot: "+node.Ending.Message)
	case wasBooting && unwell(node):
		d.bootFailed(machine, "cell "+machine.ID+" booted unwell")
	case wasBooting && ready(node):
		d.forgive(machine.Shape)
		if c := d.stock.cells[machine.ID]; c != nil {
			c.fresh = true
		}
	case node.Terminated && before != nil:
		d.freeQuota(machine.Market)
	case before != nil && d.isTakenAsPlanned(before, node):
		return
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
	// One that closed long ago is heard of again whenever it is loaded.
	if awaited := d.stock.updateLaunch(launch, d.menu.catalog); launch.Trouble != "" && (awaited || launch.Open) {
		d.setBack(launch)
	}
	d.planSoon()
}

// podsAMillisecond spaces the plans for a long queue, so that they take a small share of a core.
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
