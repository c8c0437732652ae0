// Package inventory keeps nodes in step with the provider's machines: it makes
// nodes of those that were launched, and finds those that nothing accounts for.
package inventory

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
)

// Orphans are rare. Many at once suggest that it is the log that is wrong, and
// then ending them could not be undone. Many is at least manyOrphans that are
// also more than one in manyOrphansShare of the listing.
const (
	manyOrphans      = 5
	manyOrphansShare = 5
)

type inventory struct {
	env       reactor.Env
	listEvery time.Duration
	// isStranger knows the machines that a restored log cannot judge.
	isStranger func(events.Machine) bool

	nodes    map[string]bool
	launches map[string]bool
	// suspects are the machines that the last complete listing left unaccounted for.
	suspects map[string]bool
}

// New makes the inventory. It must be started only after the log has been
// replayed, and be told the summaries from that before its first listing.
func New(env reactor.Env, listEvery time.Duration, isStranger func(events.Machine) bool) reactor.Reactor {
	return &inventory{env: env, listEvery: listEvery, isStranger: isStranger, nodes: map[string]bool{}, launches: map[string]bool{}}
}

func (inv *inventory) Start() { inv.list() }

func (inv *inventory) Receive(request reactor.Request) {
	switch m := request.Message.(type) {
	case protocol.NodeSummary:
		track(inv.nodes, m.Machine.ID, m.Live())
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
		inv.env.Call(call, func(_ reactor.Result, err error) {
			if err != nil {
				failure = err
			}
			if remaining--; remaining == 0 {
				request.Reply(nil, failure)
			}
		})
	}
}

func (inv *inventory) list() {
	inv.env.Call(reactor.Call{Message: protocol.ListMachines{}}, func(result reactor.Result, err error) {
		inv.env.After(inv.listEvery, inv.list)
		if err != nil {
			inv.env.Log().Warn("the provider's machines could not be listed", "error", err)
			return
		}
		inv.review(result.([]events.Machine))
	})
}

func (inv *inventory) review(listing []events.Machine) {
	var orphans []events.Machine
	suspects := map[string]bool{}
	for _, machine := range listing {
		switch {
		case inv.nodes[machine.ID]:
		case inv.launches[machine.Launch]:
			inv.env.Call(reactor.Call{Message: protocol.Register{Machine: machine}}, reactor.NoReply)
		case inv.isStranger(machine):
			inv.env.Call(reactor.Call{Message: protocol.Receive{Join: protocol.Join{Machine: machine}}}, reactor.NoReply)
		default:
			suspects[machine.ID] = true
			if inv.suspects[machine.ID] {
				orphans = append(orphans, machine)
			}
		}
	}
	inv.suspects = suspects
	if len(orphans) >= manyOrphans && len(orphans)*manyOrphansShare > len(listing) {
		inv.env.Log().Error("too many machines look orphaned, so none is ended; check that this is the right log, and end them by hand",
			"orphans", len(orphans), "machines", len(listing), "first", orphans[0].ID)
		return
	}
	for _, machine := range orphans {
		inv.condemn(machine)
	}
}

// condemn leaves the decision to the launch and the node, whose conditional
// appends stop a controller with a stale view. The next listing is the retry.
func (inv *inventory) condemn(machine events.Machine) {
	inv.env.Call(reactor.Call{Message: protocol.Disown{Launch: machine.Launch}}, func(_ reactor.Result, err error) {
		if err == nil {
			inv.env.Call(reactor.Call{Message: protocol.Condemn{Machine: machine}}, reactor.NoReply)
		}
	})
}
