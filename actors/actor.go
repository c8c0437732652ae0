package actors

import (
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/google/uuid"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// A reactorActor runs one reactor, until the next restart. It is the reactor's Env, and the supervisor of its calls.
type reactorActor struct {
	*seat
	ctx     actor.Context
	reactor reactor.Reactor
	// pending holds the timers and calls whose callback is still wanted.
	pending map[*task]struct{}
}

// A task is a timer or a call.
type task struct {
	reply reactor.Reply
	timer *time.Timer
	// abort stops the child of a call.
	abort func()
}

type answer struct {
	result reactor.Result
	err    error
}

// finished brings the end of a task back into the mailbox.
type finished struct {
	task *task
	answer
}

func (a *reactorActor) Receive(ctx actor.Context) {
	defer a.reportPanic(ctx.Message())
	a.ctx = ctx
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.pending = map[*task]struct{}{}
		a.reactor = a.system.config.New(a.address, a)
		a.reactor.Start()
	case reactor.Request:
		a.system.dequeued(a.seat)
		a.reactor.Receive(m)
	case finished:
		if a.drop(m.task) {
			m.task.reply(m.result, m.err)
		}
	case *actor.Restarting, *actor.Stopping:
		for t := range a.pending {
			a.drop(t)
		}
	}
}

// reportPanic logs the stack and answers the request that was being handled, since protoactor does neither.
func (a *reactorActor) reportPanic(inHand any) {
	cause := recover()
	if cause == nil {
		return
	}
	a.crashes.note(time.Now())
	if a.system.config.Restarting != nil {
		a.system.config.Restarting(a.address)
	}
	a.Log().Error("an actor panicked, and will be restarted", "panic", cause, "stack", string(debug.Stack()))
	if request, ok := inHand.(reactor.Request); ok {
		request.Reply(nil, commands.Refuse(commands.Unavailable, "%s failed, and is being restarted", a.address))
	}
	panic(crash{a.crashes.count})
}

// drop cancels a task, and reports whether it was still pending.
func (a *reactorActor) drop(t *task) bool {
	if _, wanted := a.pending[t]; !wanted {
		return false
	}
	delete(a.pending, t)
	t.timer.Stop()
	if t.abort != nil {
		t.abort()
	}
	return true
}

// begin starts a task, which fails with expiry if it has not finished after the given time.
func (a *reactorActor) begin(after time.Duration, expiry error, reply reactor.Reply) (*task, reactor.Reply) {
	t := &task{reply: reply}
	self := a.ctx.Self()
	finish := func(result reactor.Result, err error) {
		a.system.proto.Root.Send(self, finished{t, answer{result, err}})
	}
	t.timer = time.AfterFunc(after, func() { finish(nil, expiry) })
	a.pending[t] = struct{}{}
	return t, finish
}

func (a *reactorActor) After(d time.Duration, callback func()) reactor.Cancel {
	t, _ := a.begin(d, nil, func(reactor.Result, error) { callback() })
	return func() { a.drop(t) }
}

func (a *reactorActor) Now() time.Time                                   { return time.Now() }
func (a *reactorActor) NewID() string                                    { return uuid.NewString() }
func (a *reactorActor) Tell(to reactor.Address, message reactor.Message) { a.system.Tell(to, message) }
func (a *reactorActor) Crashes() int                                     { return a.crashes.count }
func (a *reactorActor) Retire()                                          { a.system.retire(a.seat) }
func (a *reactorActor) Log() *slog.Logger {
	return a.system.config.Log.With("actor", a.address.String())
}
