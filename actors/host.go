package actors

import (
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/google/uuid"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/reactor"
)

// A host is one incarnation of the actor at an address. It is its reactor's
// Env, and the supervisor of its calls.
type host struct {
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

func (h *host) Receive(ctx actor.Context) {
	defer h.reportPanic(ctx.Message())
	h.ctx = ctx
	switch m := ctx.Message().(type) {
	case *actor.Started:
		h.pending = map[*task]struct{}{}
		h.reactor = h.system.config.New(h.address, h)
		h.reactor.Start()
	case reactor.Request:
		h.system.dequeued(h.seat)
		h.reactor.Receive(m)
	case finished:
		if h.drop(m.task) {
			m.task.reply(m.result, m.err)
		}
	case *actor.Restarting, *actor.Stopping:
		for t := range h.pending {
			h.drop(t)
		}
	}
}

// reportPanic does what protoactor leaves undone: it logs the stack, and tells
// the asker whose message is lost.
func (h *host) reportPanic(inHand any) {
	cause := recover()
	if cause == nil {
		return
	}
	if h.crashes.note(time.Now()); h.system.config.Restarting != nil {
		h.system.config.Restarting(h.address)
	}
	h.Log().Error("an actor panicked, and will be restarted", "panic", cause, "stack", string(debug.Stack()))
	if request, ok := inHand.(reactor.Request); ok {
		request.Reply(nil, commands.Refuse(commands.Unavailable, "%s failed, and is being restarted", h.address))
	}
	panic(crash{h.crashes.count})
}

// drop reports whether the task was still wanted.
func (h *host) drop(t *task) bool {
	if _, wanted := h.pending[t]; !wanted {
		return false
	}
	delete(h.pending, t)
	t.timer.Stop()
	if t.abort != nil {
		t.abort()
	}
	return true
}

// begin starts a task that ends with expiry after a time, unless it ends sooner.
func (h *host) begin(after time.Duration, expiry error, reply reactor.Reply) (*task, reactor.Reply) {
	t, self, root := &task{reply: reply}, h.ctx.Self(), h.system.proto.Root
	finish := func(result reactor.Result, err error) { root.Send(self, finished{t, answer{result, err}}) }
	t.timer = time.AfterFunc(after, func() { finish(nil, expiry) })
	h.pending[t] = struct{}{}
	return t, finish
}

func (h *host) After(d time.Duration, callback func()) reactor.Cancel {
	t, _ := h.begin(d, nil, func(reactor.Result, error) { callback() })
	return func() { h.drop(t) }
}

func (h *host) Now() time.Time                                   { return time.Now() }
func (h *host) NewID() string                                    { return uuid.NewString() }
func (h *host) Tell(to reactor.Address, message reactor.Message) { h.system.Tell(to, message) }
func (h *host) Crashes() int                                     { return h.crashes.count }
func (h *host) Retire()                                          { h.system.retire(h.seat) }
func (h *host) Log() *slog.Logger                                { return h.system.config.Log.With("actor", h.address.String()) }
