package fleet

import (
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// Paused reports whether the log has been restored and not yet resumed. Entities then
// decide what they are asked, and neither they nor anybody else takes a step of their own.
func (f *Fleet) Paused() bool { return f.paused.Load() }

func (f *Fleet) wakeIfResumed(env reactor.Env) {
	if !f.Cluster().Paused && f.paused.Swap(false) {
		for _, address := range f.owing() {
			env.Tell(address, shell.Wake{Address: address})
		}
	}
}

// IsStranger reports whether a machine may come from history that a restore has lost.
func (f *Fleet) IsStranger(machine events.Machine) bool {
	restored := f.Cluster().RestoredSeq
	return restored > 0 && f.entities[events.KindNode].seq(events.NodeKey(machine.ID)) == 0 &&
		!f.launches.get(events.LaunchKey(machine.Launch)).State.RequestedAfter(restored)
}

// Joining gives the message for a cell's login.
func (f *Fleet) Joining(join protocol.Join) reactor.Message {
	if f.IsStranger(join.Machine) {
		return protocol.Receive{Join: join}
	}
	return join
}

// A sleeper stands in for an in-memory actor during a pause, and then becomes it.
type sleeper struct {
	fleet   *Fleet
	address reactor.Address
	env     reactor.Env
	awake   reactor.Reactor
}

func (*sleeper) Start() {}

func (s *sleeper) Receive(request reactor.Request) {
	if s.awake == nil && !s.fleet.Paused() {
		s.awake = s.fleet.New(s.address, s.env)
		s.awake.Start()
	}
	switch _, isBeat := request.Message.(protocol.Heartbeat); {
	case s.awake != nil:
		s.awake.Receive(request)
	case isBeat: // A cloud's idle cell that nobody hears powers itself off.
		request.Reply(nil, nil)
	default:
		request.Reply(nil, commands.Refuse(commands.Unavailable, "the controller is paused after a restore"))
	}
}
