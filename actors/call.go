package actors

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

var errNoAnswer = fault.New(fault.Unreachable, "no answer in time")

// Call sends a message to another actor directly. A call that leaves the actor system runs in a supervised child, unless it is Bare.
func (a *reactorActor) Call(call reactor.Call, reply reactor.Reply) reactor.Cancel {
	now := time.Now()
	request := call.Request(a.address, now, nil)
	t, finish := a.begin(request.Deadline.Sub(now), errNoAnswer, reply)
	request.Reply = finish
	switch {
	case a.system.runs(request.Message.To()):
		a.system.Send(request)
	case call.Bare:
		t.abort = a.carryBare(request)
	default:
		t.abort = a.spawnCaller(request)
	}
	return func() { a.drop(t) }
}

func (a *reactorActor) spawnCaller(request reactor.Request) (abort func()) {
	ctx, cancel := context.WithCancel(context.Background())
	child := a.ctx.Spawn(actor.PropsFromProducer(func() actor.Actor { return &caller{ctx: ctx, system: a.system, request: request} }))
	return func() {
		cancel()
		a.ctx.Stop(child)
	}
}

func (a *reactorActor) carryBare(request reactor.Request) (abort func()) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				a.failCall(callPanic{request, fmt.Sprint(cause), string(debug.Stack())})
			}
		}()
		request.Reply(a.system.config.Outside(ctx, request))
	}()
	return cancel
}

// HandleFailure supervises the children. A child that panics is stopped, and its call fails with the
// panic. The reactor records the failure if it matters, and calls again after its backoff.
func (a *reactorActor) HandleFailure(
	_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any,
) {
	supervisor.StopChildren(child)
	if failure, ok := reason.(callPanic); ok {
		a.failCall(failure)
	}
}

func (a *reactorActor) failCall(failure callPanic) {
	a.Log().Error("a call panicked", "message", fmt.Sprintf("%T", failure.request.Message), "panic", failure.cause, "stack", failure.stack)
	failure.request.Reply(nil, fault.New(fault.Transient, "panic: %s", failure.cause))
}

// A caller is the child that carries one request.
type caller struct {
	ctx     context.Context
	system  *System
	request reactor.Request
}

// A callPanic gives the supervisor the request and the stack, which protoactor would drop.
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
	c.request.Reply(c.system.config.Outside(c.ctx, c.request))
}
