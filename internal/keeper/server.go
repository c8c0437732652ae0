package keeper

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/workload"
)

// A Runtime is what an agent gets of a keeper.
type Runtime interface {
	workload.Runtime
	workload.Access
}

// A keptRuntime is what a keeper holds.
type keptRuntime interface {
	Runtime
	Busy() bool
}

// A server is the keeper's side of the socket.
type server struct {
	runtime  keptRuntime
	observer *observer
	build    string
	retire   context.CancelFunc

	mu sync.Mutex
	// claims are the pods that have been prepared or started, and not removed.
	claims map[events.Claim]bool
}

// keep serves agents until ctx ends, one dismisses it or one of another build finds
// it idle, and then removes the pods. The caller holds the keeper's lock.
func keep(ctx context.Context, h home, build string, newRuntime func(workload.Observer) (keptRuntime, error)) (err error) {
	s := &server{observer: newObserver(h), build: build, claims: map[events.Claim]bool{}}
	if s.runtime, err = newRuntime(s.observer); err != nil {
		return err
	}
	listener, err := h.listen(keeperEnd)
	if err != nil {
		return err
	}
	ctx, s.retire = context.WithCancel(ctx)
	defer s.retire()
	serve(ctx, listener, s.handle)
	for _, claim := range s.held() {
		err = errors.Join(err, s.runtime.Remove(ctx, claim))
	}
	return err
}

func (s *server) handle(ctx context.Context, l *line, c call) {
	switch {
	case c.Op == opRetire, c.Op == opGreet && (c.Version != version || c.Build != s.build) && len(s.held()) == 0:
		l.reply(answer{Retiring: true})
		s.retire()
	case c.Version != version:
		l.reply(answer{}.with(fault.New(fault.Cell,
			"the keeper of this cell's pods is cellactor %s, with protocol %d, and this agent has protocol %d; run that version's agent until the pods have ended",
			s.build, version, c.Version)))
	case c.Op == opExec || c.Op == opAttach:
		l.reply(serveSession(ctx, l, c, s.runtime))
	case c.Op == opDial:
		serveDial(l.untilHangUp(ctx, nil), l, c, s.runtime)
	case c.Op == opPrepare || c.Op == opStart || c.Op == opRemove:
		l.reply(answer{}.with(s.change(ctx, c)))
	default:
		a, err := s.answer(l.untilHangUp(ctx, nil), l, c)
		l.reply(a.with(err))
	}
}

// change goes on until the call's deadline even if the agent dies, which
// otherwise would cut a start or a removed pod's output short.
func (s *server) change(ctx context.Context, c call) error {
	if !c.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, c.Deadline)
		defer cancel()
	}
	switch c.Op {
	case opPrepare:
		s.hold(c.Workload.Claim)
		return s.runtime.Prepare(ctx, c.Workload)
	case opStart:
		s.hold(c.Workload.Claim)
		return s.runtime.Start(ctx, c.Workload)
	}
	if err := s.runtime.Remove(ctx, c.Claim); err != nil {
		return err
	}
	s.observer.forget(c.Claim)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.claims, c.Claim)
	return nil
}

func (s *server) answer(ctx context.Context, l *line, c call) (a answer, err error) {
	switch c.Op {
	case opGreet:
	case opWatch:
		err = s.observer.announce(ctx, l)
	case opUpdate:
		s.runtime.Update(c.Workload)
	case opStop:
		s.runtime.Stop(c.Claim, c.Grace)
	case opHas:
		a.Has = s.runtime.Has(c.Claim)
	case opBusy:
		a.Busy = s.runtime.Busy()
	case opPull:
		err = s.runtime.Pull(ctx, c.Image)
	case opCheck:
		err = s.runtime.Check()
	case opUsage:
		a.Usage, err = s.runtime.Usage(ctx, c.Claim)
	default:
		err = fmt.Errorf("the keeper, cellactor %s, does not know the call %q", s.build, c.Op)
	}
	return a, err
}

func (s *server) hold(claim events.Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims[claim] = true
}

func (s *server) held() []events.Claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.claims))
}
