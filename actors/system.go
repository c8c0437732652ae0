// Package actors runs reactors as protoactor actors, in a tree: a guardian for
// each kind, under it an actor for each address, and under that a child for each
// call to the outside that is in flight.
package actors

import (
	"context"
	"log/slog"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// maxMailbox bounds the requests in one mailbox. The limit is kept here, at the
// entrance, because protoactor's bounded mailbox would block the sender.
const maxMailbox = 1 << 17

// Config says what runs in a System, and what lies outside it.
type Config struct {
	// Kinds are the kinds of address that have an actor.
	Kinds []events.Kind
	// New makes an address's reactor, at its first message and after each panic.
	New func(reactor.Address, reactor.Env) reactor.Reactor
	// Outside carries a message to any other address. It may panic, or block until ctx ends.
	Outside func(ctx context.Context, request reactor.Request) (reactor.Result, error)
	// Restarting, if set, hears of each actor that has panicked.
	Restarting func(reactor.Address)
	Log        *slog.Logger
}

// A System is a running tree of actors.
type System struct {
	config    Config
	proto     *actor.ActorSystem
	guardians map[events.Kind]*guardian

	mu      sync.Mutex
	seats   map[reactor.Address]*seat
	stopped bool
}

// A seat is the part of an actor that outlasts its restarts.
type seat struct {
	system  *System
	address reactor.Address
	pid     *actor.PID
	// queued counts the requests in the mailbox, under the system's lock.
	queued  int
	crashes crashes
}

// New makes a system with no actors yet.
func New(config Config) *System {
	// protoactor would log whole messages; the actors log their own failures.
	quiet := actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) })
	s := &System{
		config:    config,
		proto:     actor.NewActorSystem(quiet),
		guardians: map[events.Kind]*guardian{},
		seats:     map[reactor.Address]*seat{},
	}
	for _, kind := range config.Kinds {
		s.guardians[kind] = &guardian{kind: kind}
	}
	return s
}

// Spawn starts the actor of an address, unless it is running.
func (s *System) Spawn(address reactor.Address) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopped {
		s.seatOf(address)
	}
}

// Send delivers a request to its actor, or refuses it at once.
func (s *System) Send(request reactor.Request) {
	if !s.post(request.Message.To(), request, true) {
		request.Reply(nil, commands.Refuse(commands.Unavailable, "%s cannot take a message now", request.Message.To()))
	}
}

// Tell delivers a message that needs no answer. It bypasses maxMailbox, so it is only for messages
// whose rate the log or a runtime has already bounded.
func (s *System) Tell(to reactor.Address, message reactor.Message) {
	s.post(to, reactor.Request{Message: message, Reply: reactor.NoReply}, false)
}

// Ask sends a message at once, so that one caller's messages keep their order,
// and returns a function that waits for the answer.
func (s *System) Ask(ctx context.Context, message reactor.Message, origin reactor.Origin) (wait func() (reactor.Result, error)) {
	answers := make(chan answer, 1)
	deadline, _ := ctx.Deadline()
	s.Send(reactor.Request{
		Message: message, Origin: origin, Deadline: deadline,
		Reply: func(result reactor.Result, err error) {
			select {
			case answers <- answer{result, err}:
			default: // A panic after the answer brings a second one.
			}
		},
	})
	return func() (reactor.Result, error) {
		select {
		case a := <-answers:
			return a.result, a.err
		case <-ctx.Done():
			return nil, commands.Refuse(commands.Unavailable, "%s did not answer in time", message.To())
		}
	}
}

// Ask is System.Ask for a question.
func Ask[A any](ctx context.Context, s *System, question reactor.Question[A], origin reactor.Origin) (wait func() (A, error)) {
	answered := s.Ask(ctx, question, origin)
	return func() (A, error) {
		result, err := answered()
		return reactor.AnswerTo(question, result, err)
	}
}

// Dismiss stops the actor of an address, if it is running.
func (s *System) Dismiss(address reactor.Address) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seat := s.seats[address]; seat != nil {
		s.vacate(seat)
	}
}

// Stop stops every actor, and waits for them and their children.
func (s *System) Stop() {
	s.mu.Lock()
	seats := s.seats
	s.seats, s.stopped = nil, true
	s.mu.Unlock()

	var stops []*actor.Future
	for _, seat := range seats {
		stops = append(stops, s.proto.Root.StopFuture(seat.pid))
	}
	for _, stop := range stops {
		if err := stop.Wait(); err != nil {
			s.config.Log.Warn("an actor did not stop in time", "error", err)
		}
	}
	s.proto.Shutdown()
}

func (s *System) runs(address reactor.Address) bool { return s.guardians[address.Kind] != nil }

func (s *System) post(to reactor.Address, request reactor.Request, bounded bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped || !s.runs(to) {
		return false
	}
	seat := s.seatOf(to)
	if bounded && seat.queued >= maxMailbox {
		return false
	}
	seat.queued++
	s.proto.Root.Send(seat.pid, request)
	return true
}

func (s *System) seatOf(address reactor.Address) *seat {
	if existing := s.seats[address]; existing != nil {
		return existing
	}
	fresh := &seat{system: s, address: address}
	props := actor.PropsFromProducer(func() actor.Actor { return &reactorActor{seat: fresh} }, actor.WithGuardian(s.guardians[address.Kind]))
	fresh.pid = s.proto.Root.Spawn(props)
	s.seats[address] = fresh
	return fresh
}

func (s *System) dequeued(seat *seat) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seat.queued--
}

// retire stops an actor, unless a message is already on its way to it.
func (s *System) retire(seat *seat) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seat.queued == 0 && s.seats[seat.address] == seat {
		s.vacate(seat)
	}
}

func (s *System) vacate(seat *seat) {
	delete(s.seats, seat.address)
	s.proto.Root.Stop(seat.pid)
}
