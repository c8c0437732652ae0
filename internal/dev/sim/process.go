package sim

import (
	"context"
	"log/slog"
	"time"

	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// A process holds actors: it is a controller, or a cell's agent.
type process struct {
	*world
	name       string
	newReactor func(reactor.Address, reactor.Env) reactor.Reactor
	// send carries a call of one of its actors.
	send func(reactor.Request)

	actors map[reactor.Address]*actor
	dead   bool
	// While it is frozen, its steps pile up in backlog.
	frozen  bool
	backlog []func()
}

// run does something in the process, when it can.
func (p *process) run(do func()) {
	switch {
	case p.dead:
	case p.frozen || len(p.backlog) > 0:
		p.backlog = append(p.backlog, do)
	default:
		do()
	}
}

func (p *process) freeze(d time.Duration) {
	p.frozen = true
	p.after(d, p.thaw)
}

func (p *process) thaw() {
	backlog := p.backlog
	p.frozen, p.backlog = false, nil
	for _, do := range backlog {
		p.run(do)
	}
}

func (p *process) actorAt(address reactor.Address) *actor {
	if a := p.actors[address]; a != nil {
		return a
	}
	return p.spawn(address, 0)
}

// spawn replaces the actor that is there, as a supervisor does after a panic.
func (p *process) spawn(address reactor.Address, crashes int) *actor {
	a := &actor{process: p, address: address, crashes: crashes}
	if p.actors == nil {
		p.actors = map[reactor.Address]*actor{}
	}
	p.actors[address] = a
	a.reactor = p.newReactor(address, a)
	a.reactor.Start()
	return a
}

func (p *process) receive(to reactor.Address, request reactor.Request) {
	reply := request.Reply
	request.Reply = func(result reactor.Result, err error) {
		if !p.dead {
			reply(result, err)
		}
	}
	p.run(func() { p.actorAt(to).reactor.Receive(request) })
}

func (p *process) tell(to reactor.Address, message reactor.Message) {
	p.after(0, func() { p.receive(to, reactor.Request{Message: message, Reply: reactor.NoReply}) })
}

// An actor is the simulator's reactor.Env.
type actor struct {
	process *process
	address reactor.Address
	reactor reactor.Reactor
	crashes int
}

var errTimeout = fault.New(fault.Unreachable, "no answer in time")

// once gives a reply that is heard only the first time, and only by this
// incarnation of the actor, and the way to cancel it.
func (a *actor) once(reply reactor.Reply) (reactor.Reply, reactor.Cancel) {
	return func(result reactor.Result, err error) {
		a.process.run(func() {
			if first := reply; first != nil && a.process.actors[a.address] == a {
				reply = nil
				first(result, err)
			}
		})
	}, func() { reply = nil }
}

func (a *actor) After(d time.Duration, callback func()) reactor.Cancel {
	fire, cancel := a.once(func(reactor.Result, error) { callback() })
	a.process.after(d, func() { fire(nil, nil) })
	return cancel
}

func (a *actor) Call(call reactor.Call, reply reactor.Reply) reactor.Cancel {
	p := a.process
	answer, cancel := a.once(reply)
	request := call.Request(a.address, p.now, answer)
	if !p.dead {
		p.after(request.Deadline.Sub(p.now), func() { answer(nil, errTimeout) })
		p.send(request)
	}
	return cancel
}

func (a *actor) Tell(to reactor.Address, message reactor.Message) { a.process.tell(to, message) }
func (a *actor) Now() time.Time                                   { return a.process.now }
func (a *actor) NewID() string                                    { return a.process.newID("id-") }
func (a *actor) Crashes() int                                     { return a.crashes }
func (a *actor) Retire()                                          { delete(a.process.actors, a.address) }
func (a *actor) Log() *slog.Logger                                { return slog.New(logHandler{a.process}) }

// A logHandler puts what the actors say in the transcript.
type logHandler struct{ process *process }

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h logHandler) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h logHandler) WithGroup(string) slog.Handler          { return h }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	h.process.note(h.process.name, "says: %s", record.Message)
	h.process.sawLogLine(record.Message)
	return nil
}
