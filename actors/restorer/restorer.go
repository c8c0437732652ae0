// Package restorer brings a log that comes from a backup and the world together. It shows
// how they differ, and at an admin's request settles that and ends the pause.
package restorer

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

const (
	// surveyEvery paces the surveys while agents may still be dialling.
	surveyEvery = time.Second
	// answerWithin is shorter than a client's timeout for one try.
	answerWithin = 3 * time.Second
	// maxUnenlisted bounds the names that anybody who reaches the port can bring.
	maxUnenlisted = 100
	maxLogged     = 50
)

// A Registry is what the restorer reads of the log.
type Registry interface {
	Paused() bool
	// Summaries gives those of the live entities.
	Summaries() []protocol.Summary
	IsUnknownMachine(events.Machine) bool
}

type restorer struct {
	env       reactor.Env
	registry  Registry
	startedAt time.Time

	// reports outlast a survey, so that one lost answer does not fail a job that an earlier survey showed as running.
	reports    map[string]protocol.SlotReport
	unenlisted map[string]bool
	// waiting are the requests for the survey that is under way, if busy.
	waiting []reactor.Request
	busy    bool
	// resuming is set from an admin's request until the resume has been carried out, or has failed.
	resuming *reactor.Origin
	// settled is what the resume found, and nil if there has been none.
	settled []commands.Difference
	// last is the latest survey, for those who gave up waiting for it.
	last *survey
}

// New makes the restorer.
func New(env reactor.Env, registry Registry) reactor.Reactor {
	return &restorer{
		env: env, registry: registry, startedAt: env.Now(), reports: map[string]protocol.SlotReport{}, unenlisted: map[string]bool{},
	}
}

func (r *restorer) Start() {
	if r.registry.Paused() {
		r.survey()
	}
}

func (r *restorer) Receive(request reactor.Request) {
	switch m := request.Message.(type) {
	case protocol.Receive:
		r.receive(m.Join, request)
	case protocol.Unenlisted:
		if len(r.unenlisted) < maxUnenlisted {
			r.unenlisted[m.Node] = true
		}
	case protocol.Survey, protocol.Resume:
		r.wait(request)
	default:
		request.Reply(nil, fmt.Errorf("the restorer does not take %T", m))
	}
}

// receive sends Disown to the machine's launch first. That conditional append stops a controller with a stale view
// from setting aside a cell that another has just bought.
func (r *restorer) receive(join protocol.Join, request reactor.Request) {
	call := func(message reactor.Message, then reactor.Reply) {
		r.env.Call(reactor.Call{Message: message, Cause: request.Origin.Cause}, then)
	}
	admit := reactor.Done(func(err error) {
		if err != nil || join.Key == "" {
			request.Reply(nil, err)
		} else {
			call(join, request.Reply)
		}
	})
	call(protocol.Disown{Launch: join.Machine.Launch}, reactor.Done(func(err error) {
		switch {
		case err != nil && commands.CodeOf(err) != commands.Conflict:
			request.Reply(nil, err)
		case r.registry.IsUnknownMachine(join.Machine):
			call(protocol.SetAside{Machine: join.Machine}, admit)
		default:
			admit(nil, nil)
		}
	}))
}

func (r *restorer) wait(request reactor.Request) {
	_, resumes := request.Message.(protocol.Resume)
	switch {
	case !r.registry.Paused() && resumes:
		request.Reply(r.settled, nil)
		return
	case !r.registry.Paused():
		request.Reply(nil, commands.Refuse(commands.Conflict, "the controller is not paused"))
		return
	case resumes:
		r.resuming = &request.Origin
	case r.last != nil && r.last.undelivered && r.env.Now().Sub(r.last.endedAt) < answerWithin:
		r.last.undelivered = false
		request.Reply(r.last.differences(), nil)
		return
	}
	r.waiting = append(r.waiting, request)
	r.env.After(answerWithin, func() {
		request.Reply(nil, commands.Refuse(commands.Unavailable, "the agents are still being asked; try again"))
	})
	r.survey()
}

func (r *restorer) survey() {
	if !r.busy {
		r.busy = true
		r.take(r.surveyed)
	}
}

func (r *restorer) surveyed(s *survey) {
	if s.awaitsAgents() && s.beganAt.Before(r.startedAt.Add(protocol.ReconnectGracePeriod)) {
		r.env.After(surveyEvery, func() { r.take(r.surveyed) })
		return
	}
	differences := append([]commands.Difference{}, s.differences()...)
	if r.last == nil {
		r.announce(differences)
	}
	r.last, s.undelivered = s, s.endedAt.Sub(s.beganAt) >= answerWithin
	if r.resuming == nil {
		r.answer(differences, nil)
		return
	}
	r.settle(s, func(err error) {
		r.resuming, r.settled = nil, differences
		r.answer(differences, err)
	})
}

func (r *restorer) answer(differences []commands.Difference, err error) {
	for _, request := range r.waiting {
		request.Reply(differences, err)
	}
	r.waiting, r.busy = nil, false
}

func (r *restorer) announce(differences []commands.Difference) {
	for _, d := range differences[:min(len(differences), maxLogged)] {
		r.env.Log().Warn("the world differs from the restored log", "object", d.Object, "found", d.Found, "onResume", d.OnResume)
	}
	r.env.Log().Warn("paused after a restore; cellactor resume --dry-run shows how the world differs from the log, "+
		"and cellactor resume goes on", "differences", len(differences))
}

// settle is safe to repeat, and the end of the pause comes only after all of the rest is committed.
func (r *restorer) settle(s *survey, done func(error)) {
	if err := s.doubt(); err != nil {
		done(err)
		return
	}
	var failure error
	each(s.settlement(), func(command reactor.Message, answered func()) {
		r.env.Call(reactor.Call{Message: command, Cause: resumeCause}, reactor.Done(func(err error) {
			// A quarantined entity refuses every command, but it does nothing either, so it need not hold up the resume.
			if err != nil && commands.CodeOf(err) != commands.Internal {
				failure = commands.Refuse(commands.Unavailable, "the controller stays paused: %v", err)
			}
			answered()
		}))
	}, func() {
		if failure != nil {
			done(failure)
			return
		}
		r.env.Call(reactor.Call{Message: protocol.EndPause{}, By: r.resuming.By, Cause: r.resuming.Cause}, reactor.Done(func(err error) {
			if err != nil {
				err = commands.Refuse(commands.Unavailable, "%v", err)
			}
			done(err)
		}))
	})
}

const resumeCause = "request:" + commands.Resume

// each sends messages side by side, and calls done when all have been answered.
func each[M reactor.Message](messages []M, send func(message M, answered func()), done func()) {
	remaining := len(messages)
	if remaining == 0 {
		done()
	}
	for _, message := range messages {
		send(message, func() {
			remaining--
			if remaining == 0 {
				done()
			}
		})
	}
}
