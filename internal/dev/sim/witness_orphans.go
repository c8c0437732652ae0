package sim

import (
	"github.com/cellactor/cellactor/actors/inventory"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// orphanings is the inventory's Env, which holds it to its rate.
type orphanings struct {
	reactor.Env
	controller *controller
	// listings counts the complete ones, and condemned has the idle machines that it has asked to end.
	listings  int
	condemned map[string]bool
}

func (o *orphanings) Call(call reactor.Call, reply reactor.Reply) reactor.Cancel {
	c := o.controller
	switch m := call.Message.(type) {
	case protocol.ListMachines:
		return o.Env.Call(call, func(result reactor.Result, err error) {
			if err == nil {
				o.listings++
			}
			reply(result, err)
		})
	case protocol.Condemn:
		if m.Pod == "" && c.reached["DownBegun"] == 0 && !c.goingDown {
			o.condemned[m.Machine.ID] = true
		}
		// The first listing only finds suspects.
		c.require(len(o.condemned) <= (o.listings-1)*inventory.MaxEndedPerListing,
			"%d orphans are ended after %d listings", len(o.condemned), o.listings)
	}
	return o.Env.Call(call, reply)
}
