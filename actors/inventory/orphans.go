package inventory

import (
	"maps"
	"slices"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Orphans are rare. Many at once suggest that it is the log that is wrong, so one
// that has a pod is set aside, and the idle ones are ended a few at a time.

// MaxEndedPerListing leaves an admin time to stop a controller that has the wrong log. A down is not held to it.
const MaxEndedPerListing = 10

// settleOrphans has each orphan ended or set aside, as far as the rate allows. The next listing retries what is left.
func (inv *inventory) settleOrphans() {
	for _, id := range slices.Sorted(maps.Keys(inv.orphans)) {
		machine := inv.orphans[id]
		reactor.Ask(inv.env, reactor.Call{}, protocol.AskOccupant{ID: id}, func(pod string, err error) {
			switch {
			case err != nil:
				inv.env.Log().Warn("an orphaned machine is left for now, since it is not known whether it has a pod", "machine", id, "error", err)
			case pod != "":
				inv.env.Log().Warn("an orphaned machine has a pod that the log does not know of; check that this is the right log",
					"machine", id, "pod", pod)
				inv.condemn(machine, pod)
			case inv.ended < MaxEndedPerListing || inv.goingDown:
				inv.ended++
				inv.condemn(machine, "")
			}
		})
	}
}

// condemn leaves the decision to the launch and the node, whose conditional
// appends stop a controller with a stale view.
func (inv *inventory) condemn(machine events.Machine, pod string) {
	inv.env.Call(reactor.Call{Message: protocol.Disown{Launch: machine.Launch}}, reactor.Done(func(err error) {
		if err == nil {
			inv.env.Call(reactor.Call{Message: protocol.Condemn{Machine: machine, Pod: pod}}, reactor.NoReply)
		}
	}))
}
