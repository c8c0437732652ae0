package registry

import (
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Paused reports whether the log has been restored and not yet resumed. Entities then still decide
// commands, but no effect runs and no other actor acts by itself.
func (r *Registry) Paused() bool { return r.paused.Load() }

func (r *Registry) wakeIfResumed(env reactor.Env) {
	if !r.Cluster().Paused && r.paused.Swap(false) {
		for _, address := range r.owing() {
			env.Tell(address, entity.Wake{Address: address})
		}
	}
}

// IsUnknownMachine reports whether a machine may come from history that a restore has lost.
func (r *Registry) IsUnknownMachine(machine events.Machine) bool {
	restored := r.Cluster().RestoredSeq
	return restored > 0 && r.store.Nodes.Get(events.NodeKey(machine.ID)).Seq == 0 &&
		!r.launches.Get(events.LaunchKey(machine.Launch)).State.RequestedAfter(restored)
}

// Joining gives the message with which a cell that has logged in joins.
func (r *Registry) Joining(join protocol.Join) reactor.Message {
	if r.IsUnknownMachine(join.Machine) {
		return protocol.Receive{Join: join}
	}
	join.Unexpected = !r.launches.Get(events.LaunchKey(join.Machine.Launch)).State.RequestedAfter(0)
	return join
}

// A sleeper stands in for an in-memory actor during a pause, and then becomes it.
type sleeper struct {
	registry *Registry
	address  reactor.Address
	env      reactor.Env
	awake    reactor.Reactor
}

func (*sleeper) Start() {}

func (s *sleeper) Receive(request reactor.Request) {
	if s.awake == nil && !s.registry.Paused() {
		s.awake = s.registry.New(s.address, s.env)
		s.awake.Start()
	}
	switch _, isBeat := request.Message.(protocol.Heartbeat); {
	case s.awake != nil:
		s.awake.Receive(request)
	case isBeat: // Answer it, since a cloud's idle cell powers itself off if nobody does.
		request.Reply(nil, nil)
	default:
		request.Reply(nil, commands.Refuse(commands.Unavailable, "the controller is paused after a restore"))
	}
}
