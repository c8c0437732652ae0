// Package dispenser matches waiting pods to idle cells, orders cells and retires
// them, and keeps the warm pools. It only proposes: nodes and launches decide,
// so nothing that it holds in memory has to survive it.
package dispenser

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/reactor"
)

// Config is what the dispenser may buy.
type Config struct {
	// Catalog gives the current one. A change is followed by a protocol.Replan.
	Catalog  func() provider.Catalog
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
	// setbacks holds the reasons not to order something just now.
	setbacks map[offering]*setback

	draining  bool
	scheduled bool
	wakeAt    time.Time
	stopWake  reactor.Cancel
}

// New makes the dispenser.
func New(env reactor.Env, config Config) reactor.Reactor {
	return &dispenser{
		env: env, config: config, menu: newMenu(config.Catalog(), config.Pools),
		queue: newQueue(), stock: newStock(), setbacks: map[offering]*setback{},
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

func (d *dispenser) replan() {
	d.menu = newMenu(d.config.Catalog(), d.config.Pools)
	for _, w := range d.queue.ordered {
		if w.options != nil {
			w.options = d.menu.optionsFor(w.need)
		}
	}
	d.planSoon()
}

func (d *dispenser) podChanged(pod protocol.PodSummary) {
	if cell := d.stock.cells[pod.Claim.Node]; cell != nil && pod.Refused {
		cell.refused = true
	}
	arrived, changed := d.queue.update(pod)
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
	w.need = d.menu.catalog.NeedOf(w.pod.Pod)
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
	w.reply, w.asked = request.Reply, true
	d.planSoon()
}

func (d *dispenser) nodeChanged(node protocol.NodeSummary) {
	before, machine := d.stock.update(node, d.menu.catalog), node.Machine
	switch wasBooting := before != nil && before.booting(); {
	case wasBooting && node.Ending != nil && node.Ending.Reason != protocol.EndSurplus:
		d.setBack(protocol.LaunchSummary{ID: machine.Launch, Shape: machine.Shape, Trouble: "cell " + machine.ID + " did not boot: " + node.Ending.Message})
	case wasBooting && unwell(node):
		d.setBack(protocol.LaunchSummary{ID: machine.Launch, Shape: machine.Shape, Trouble: "cell " + machine.ID + " booted unwell"})
	case wasBooting && ready(node):
		d.forgive(machine.Shape)
	}
	d.planSoon()
}

func (d *dispenser) launchChanged(launch protocol.LaunchSummary) {
	d.stock.updateLaunch(launch, d.menu.catalog)
	if launch.Trouble != "" {
		d.setBack(launch)
	}
	d.planSoon()
}

// planSoon puts a plan behind the messages that have already arrived, so that
// a burst of pods shares one plan, and one launch.
func (d *dispenser) planSoon() {
	if d.scheduled {
		return
	}
	d.scheduled = true
	d.env.After(0, func() {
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
