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
	Catalog  provider.Catalog
	Pools    []Pool
	MaxCells int
}

// A Pool is a number of idle cells to keep, with images pulled ahead.
type Pool struct {
	InstanceType string
	Count        int
	Images       []string
}

type dispenser struct {
	env    reactor.Env
	config Config

	queue queue
	stock stock
	// setbacks holds, by instance type, the reason not to order it just now.
	setbacks map[string]*setback

	draining  bool
	scheduled bool
	wakeAt    time.Time
	stopWake  reactor.Cancel
}

// New makes the dispenser.
func New(env reactor.Env, config Config) reactor.Reactor {
	return &dispenser{env: env, config: config, queue: newQueue(), stock: newStock(), setbacks: map[string]*setback{}}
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
	case protocol.Drain:
		d.draining, d.config.Pools = true, nil
		d.planSoon()
	default:
		request.Reply(nil, fmt.Errorf("the dispenser does not take %T", m))
	}
}

func (d *dispenser) podChanged(pod protocol.PodSummary) {
	if cell := d.stock.cells[pod.Claim.Node]; cell != nil && pod.Refused {
		cell.refused = true
	}
	if d.queue.update(pod, d.config.Catalog) {
		d.planSoon()
	}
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
	before := d.stock.update(node)
	instanceType := node.Machine.InstanceType
	switch wasBooting := before != nil && before.booting(); {
	case wasBooting && node.Ending != nil && node.Ending.Reason != protocol.EndSurplus:
		d.setBack(instanceType, node.Machine.Launch, "cell "+node.Machine.ID+" did not boot: "+node.Ending.Message)
	case wasBooting && unwell(node):
		d.setBack(instanceType, node.Machine.Launch, "cell "+node.Machine.ID+" booted unwell")
	case wasBooting && ready(node):
		delete(d.setbacks, instanceType)
	}
	d.planSoon()
}

func (d *dispenser) launchChanged(launch protocol.LaunchSummary) {
	d.stock.updateLaunch(launch)
	if launch.Trouble != "" {
		d.setBack(launch.Shape.InstanceType, launch.ID, launch.Trouble)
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

func (d *dispenser) pooled(instanceType string) (count int, images []string) {
	for _, pool := range d.config.Pools {
		if pool.InstanceType == instanceType {
			count, images = count+pool.Count, append(images, pool.Images...)
		}
	}
	return count, images
}

func waiting(reason, format string, args ...any) events.PodWaiting {
	return events.PodWaiting{Reason: reason, Message: fmt.Sprintf(format, args...)}
}
