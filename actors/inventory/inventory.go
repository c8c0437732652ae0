// Package inventory keeps nodes in step with the provider's machines: it makes
// nodes of those that were launched, and finds those that nothing accounts for.
package inventory

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// A Registry is the rest of the controller.
type Registry interface {
	// IsUnknownMachine reports whether a machine may come from history that a restore has lost.
	IsUnknownMachine(events.Machine) bool
	// CountOrphans is told how many orphans have been found and are not nodes yet.
	CountOrphans(int)
	// Searched is told that the down which began at a sequence need not wait for another listing.
	Searched(down uint64)
	// Listed is told how each listing ended.
	Listed(error)
}

// A down waits for two listings, which show the orphans. These are its pauses after a listing, and after a failed one.
const (
	relistDuringDown = 500 * time.Millisecond
	retryDuringDown  = 2 * time.Second
)

type inventory struct {
	env       reactor.Env
	listEvery time.Duration
	registry  Registry

	nodes    map[string]bool
	launches map[string]bool
	// suspects are the machines that the last complete listing left unaccounted for.
	suspects map[string]bool
	// orphans are the machines that the last two listings both left unaccounted for. ended counts those ended since
	// the last listing.
	orphans   map[string]events.Machine
	ended     int
	goingDown bool
	// down is the sequence at which the latest down began.
	down uint64
	// cancelListing ends the listing that is under way, or the wait for the next.
	cancelListing reactor.Cancel
}

// New makes the inventory. It must be started only after the log has been
// replayed, and be told the summaries from that before its first listing.
func New(env reactor.Env, listEvery time.Duration, registry Registry) reactor.Reactor {
	return &inventory{env: env, listEvery: listEvery, registry: registry, nodes: map[string]bool{}, launches: map[string]bool{}}
}

func (inv *inventory) Start() { inv.list() }

func (inv *inventory) Receive(request reactor.Request) {
	switch m := request.Message.(type) {
	case protocol.NodeSummary:
		track(inv.nodes, m.Machine.ID, m.Live())
		delete(inv.orphans, m.Machine.ID)
		inv.registry.CountOrphans(len(inv.orphans))
	case protocol.DeletionSummary:
		inv.goingDown = m.Live()
		if m.Open && m.Seq != inv.down {
			inv.down = m.Seq
			inv.relist()
		}
	case protocol.LaunchSummary:
		track(inv.launches, m.ID, m.Live())
	case protocol.Enroll:
		inv.enroll(m.Machines, request)
	default:
		request.Reply(nil, fmt.Errorf("the inventory does not take %T", m))
	}
}

func track(live map[string]bool, id string, isLive bool) {
	if isLive {
		live[id] = true
	} else {
		delete(live, id)
	}
}

func (inv *inventory) enroll(machines []events.Machine, request reactor.Request) {
	var failure error
	remaining := len(machines)
	for _, machine := range machines {
		call := reactor.Call{Message: protocol.Register{Machine: machine}, Cause: request.Origin.Cause}
		inv.env.Call(call, reactor.Done(func(err error) {
			if err != nil {
				failure = err
			}
			remaining--
			if remaining == 0 {
				request.Reply(nil, failure)
			}
		}))
	}
}

// relist does nothing before the start, which lists anyway.
func (inv *inventory) relist() {
	if inv.cancelListing != nil {
		inv.cancelListing()
		inv.list()
	}
}

func (inv *inventory) list() {
	inv.cancelListing = reactor.Ask(inv.env, reactor.Call{}, protocol.ListMachines{}, func(listing []events.Machine, err error) {
		if err != nil {
			inv.env.Log().Warn("the provider's machines could not be listed", "error", err)
		} else {
			inv.review(listing)
		}
		inv.registry.Listed(err)
		pause := inv.listEvery
		switch {
		case inv.goingDown && err != nil:
			pause = retryDuringDown
		case inv.goingDown && len(inv.suspects) > len(inv.orphans):
			pause = relistDuringDown
		default:
			inv.registry.Searched(inv.down)
		}
		inv.cancelListing = inv.env.After(pause, inv.list)
	})
}

func (inv *inventory) review(listing []events.Machine) {
	orphans, suspects := map[string]events.Machine{}, map[string]bool{}
	for _, machine := range listing {
		switch {
		case inv.nodes[machine.ID]:
		case inv.launches[machine.Launch] && inv.goingDown:
			// The launch closes as soon as it has listed its machines itself, so they must not be ended first.
		case inv.launches[machine.Launch]:
			inv.env.Call(reactor.Call{Message: protocol.Register{Machine: machine}}, reactor.NoReply)
		case inv.registry.IsUnknownMachine(machine):
			inv.env.Call(reactor.Call{Message: protocol.Receive{Join: protocol.Join{Machine: machine}}}, reactor.NoReply)
		default:
			suspects[machine.ID] = true
			if inv.suspects[machine.ID] {
				orphans[machine.ID] = machine
			}
		}
	}
	inv.suspects, inv.orphans, inv.ended = suspects, orphans, 0
	inv.registry.CountOrphans(len(orphans))
	if len(orphans) > MaxEndedPerListing {
		inv.env.Log().Error("many machines look orphaned, and the idle ones are being ended; stop the controller if this is not the right log",
			"orphans", len(orphans), "machines", len(listing), "endedPerListing", MaxEndedPerListing)
	}
	inv.settleOrphans()
}
