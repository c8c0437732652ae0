package actors

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/reactor"
)

var errNoAnswer = fault.New(fault.Unreachable, "no answer in time")

// inline is for a child that only posts a message, and so never blocks.
var inline = actor.NewSynchronizedDispatcher(throughput)

// Call carries out a call in a child of its own, unless it is bare.
func (h *host) Call(call reactor.Call, reply reactor.Reply) reactor.Cancel {
	now := time.Now()
	request := call.Request(h.address, now, nil)
	t, finish := h.begin(request.Deadline.Sub(now), errNoAnswer, reply)
	if request.Reply = finish; call.Bare {
		t.abort = h.carryBare(request)
	} else {
		t.abort = h.spawnCaller(request)
	}
	return func() { h.drop(t) }
}

func (h *host) spawnCaller(request reactor.Request) (abort func()) {
	c, dispatcher, cancel := &caller{system: h.system, request: request}, inline, func() {}
	if !h.system.hosts(request.Message.To()) {
		c.ctx, cancel = context.WithCancel(context.Background())
		dispatcher = &h.system.callerCrew
	}
	child := h.ctx.Spawn(actor.PropsFromProducer(func() actor.Actor { return c }, actor.WithDispatcher(dispatcher)))
	return func() {
		cancel()
		h.ctx.Stop(child)
	}
}

func (h *host) carryBare(request reactor.Request) (abort func()) {
	ctx, cancel := context.WithCancel(context.Background())
	h.system.callerCrew.Schedule(func() {
		defer func() {
			if cause := recover(); cause != nil {
				h.failCall(callPanic{request, fmt.Sprint(cause), string(debug.Stack())})
			}
		}()
		request.Reply(h.system.config.Outside(ctx, request))
	})
	return cancel
}

// HandleFailure supervises the children. One that panics is stopped, and its
// call fails with the panic: the reactor records that if it matters, and starts
// a new child after its backoff.
func (h *host) HandleFailure(_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	supervisor.StopChildren(child)
	if failure, ok := reason.(callPanic); ok {
		h.failCall(failure)
	}
}

func (h *host) failCall(failure callPanic) {
	h.Log().Error("a call panicked", "message", fmt.Sprintf("%T", failure.request.Message), "panic", failure.cause, "stack", failure.stack)
	failure.request.Reply(nil, fault.New(fault.Passing, "panic: %s", failure.cause))
}

// A caller is the child that carries one request.
type caller struct {
	// ctx is only for a request that leaves the system.
	ctx     context.Context
	system  *System
	request reactor.Request
}

// A callPanic takes to the supervisor what protoactor would drop on the way.
type callPanic struct {
	request      reactor.Request
	cause, stack string
}

func (c *caller) Receive(ctx actor.Context) {
	if _, started := ctx.Message().(*actor.Started); !started {
		return
	}
	defer func() {
		if cause := recover(); cause != nil {
			panic(callPanic{c.request, fmt.Sprint(cause), string(debug.Stack())})
		}
	}()
	if c.system.hosts(c.request.Message.To()) {
		c.system.Send(c.request)
	} else {
		c.request.Reply(c.system.config.Outside(c.ctx, c.request))
	}
}
