package actors_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// do runs in the actor of its name.
type do struct {
	name string
	run  func(reactor.Env, reactor.Reply)
}

// outside runs in a call's child.
type outside func(context.Context) (reactor.Result, error)

func (d do) To() reactor.Address    { return reactor.Address{Kind: "doer", Name: d.name} }
func (outside) To() reactor.Address { return reactor.Address{Kind: "outside"} }

type doer struct{ env reactor.Env }

func (doer) Start()                      {}
func (d doer) Receive(r reactor.Request) { r.Message.(do).run(d.env, r.Reply) }

type rig struct {
	*actors.System
	t      *testing.T
	starts atomic.Int32
}

func start(t *testing.T) *rig {
	r := &rig{t: t}
	r.System = actors.New(actors.Config{
		Kinds: []events.Kind{"doer"},
		New: func(_ reactor.Address, env reactor.Env) reactor.Reactor {
			r.starts.Add(1)
			return doer{env}
		},
		Outside: func(ctx context.Context, request reactor.Request) (reactor.Result, error) {
			return request.Message.(outside)(ctx)
		},
		Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(r.Stop)
	return r
}

func (r *rig) ask(name string, run func(reactor.Env, reactor.Reply)) (reactor.Result, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), testbed.Timeout)
	defer cancel()
	return r.Ask(ctx, do{name, run}, reactor.Origin{})()
}

func (r *rig) call(call reactor.Call) (reactor.Result, error) {
	return r.ask("caller", func(env reactor.Env, reply reactor.Reply) { env.Call(call, reply) })
}

func crashes(env reactor.Env, reply reactor.Reply) { reply(env.Crashes(), nil) }

func TestAPanicRestartsOnlyItsActorAndAnswersTheAsker(t *testing.T) {
	r := start(t)
	for want := 1; want <= 3; want++ {
		if _, err := r.ask("a", func(reactor.Env, reactor.Reply) { panic("boom") }); commands.CodeOf(err) != commands.Unavailable ||
			!strings.Contains(err.Error(), "restarted") {
			t.Fatalf("the asker got %v", err)
		}
		if got, err := r.ask("a", crashes); got != want {
			t.Fatalf("after %d panics the actor counts %v (%v)", want, got, err)
		}
	}
	if got, err := r.ask("b", crashes); got != 0 {
		t.Errorf("a sibling counts %v crashes (%v)", got, err)
	}
}

func TestACallsPanicFailsItAndSparesItsActor(t *testing.T) {
	for _, bare := range []bool{false, true} {
		r := start(t)
		_, err := r.call(reactor.Call{Bare: bare, Message: outside(func(context.Context) (reactor.Result, error) { panic("boom") })})
		if err == nil || err.Error() != "panic: boom" || fault.ClassOf(err) != fault.Transient {
			t.Errorf("bare %v: the call ended with %v", bare, err)
		}
		if got, err := r.ask("caller", crashes); got != 0 || r.starts.Load() != 1 {
			t.Errorf("bare %v: the actor counts %v crashes (%v) and %d starts", bare, got, err, r.starts.Load())
		}
	}
}

func TestACallThatTimesOutIsUnreachableAndIsStopped(t *testing.T) {
	for _, bare := range []bool{false, true} {
		r := start(t)
		stopped := make(chan struct{})
		_, err := r.call(reactor.Call{Bare: bare, Timeout: 50 * time.Millisecond,
			Message: outside(func(ctx context.Context) (reactor.Result, error) {
				<-ctx.Done()
				close(stopped)
				return nil, errors.New("too late to count")
			})})
		if fault.ClassOf(err) != fault.Unreachable {
			t.Errorf("bare %v: the call ended with %v", bare, err)
		}
		<-stopped
	}
}

func TestNoCallbackOutlivesItsCancelOrItsIncarnation(t *testing.T) {
	r := start(t)
	var called atomic.Bool
	running := make(chan struct{})
	_, err := r.ask("a", func(env reactor.Env, reply reactor.Reply) {
		env.After(0, func() { called.Store(true) })()
		env.Call(reactor.Call{Message: outside(func(ctx context.Context) (reactor.Result, error) {
			close(running)
			<-ctx.Done()
			return nil, nil
		})}, func(reactor.Result, error) { called.Store(true) })
		env.After(time.Millisecond, func() { reply(nil, nil) })
	})
	testbed.Must(t, err)
	<-running
	_, _ = r.ask("a", func(reactor.Env, reactor.Reply) { panic("boom") })
	// The restart waits for the child, so its answer is in the mailbox before this is.
	for range 2 {
		_, err = r.ask("a", crashes)
		testbed.Must(t, err)
	}
	if called.Load() {
		t.Error("a callback ran")
	}
}

func TestARetiredActorComesBackForTheNextMessage(t *testing.T) {
	r := start(t)
	for range 200 {
		_, err := r.ask("a", func(env reactor.Env, reply reactor.Reply) {
			reply(nil, nil)
			env.Retire()
		})
		testbed.Must(t, err)
	}
	_, err := r.ask("a", func(env reactor.Env, reply reactor.Reply) {
		env.Retire()
		reply(nil, nil)
	})
	testbed.Must(t, err)
	before := r.starts.Load()
	if _, err := r.ask("a", crashes); err != nil || r.starts.Load() != before+1 {
		t.Errorf("the actor was started %d times more (%v), want once", r.starts.Load()-before, err)
	}
}
