// Package restorer brings a log that comes from a backup and the world together. It shows
// how they differ, and at an admin's word settles that and ends the pause.
package restorer

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
)

const (
	// surveyEvery paces the surveys while agents may still be dialling.
	surveyEvery = time.Second
	// answerWithin is less than a client's patience with one try.
	answerWithin = 3 * time.Second
	// maxUnenlisted bounds the names that anybody who reaches the port can bring.
	maxUnenlisted = 100
	maxLogged     = 50
)

// A Fleet is what the restorer reads of the log.
type Fleet interface {
	Paused() bool
	// Summaries gives those of the live entities.
	Summaries() []protocol.Summary
	IsStranger(events.Machine) bool
}

type restorer struct {
	env       reactor.Env
	fleet     Fleet
	startedAt time.Time

	// accounts outlast a survey, so that one lost answer fails no job that the admin saw accounted for.
	accounts   map[string]protocol.Account
	unenlisted map[string]bool
	// waiting are the requests for the survey that is under way, if busy.
	waiting []reactor.Request
	busy    bool
	// resuming is set from an admin's word until it has been carried out, or has failed.
	resuming *reactor.Origin
	// settled is what the resume found, and nil if there has been none.
	settled []commands.Difference
	// last is the latest survey, for those who gave up waiting for it.
	last *survey
}

// New makes the restorer.
func New(env reactor.Env, fleet Fleet) reactor.Reactor {
	return &restorer{env: env, fleet: fleet, startedAt: env.Now(), accounts: map[string]protocol.Account{}, unenlisted: map[string]bool{}}
}

func (r *restorer) Start() {
	if r.fleet.Paused() {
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

// receive has the launch speak first. Its conditional append stops a controller with a
// stale view from setting aside a cell that another has just bought.
func (r *restorer) receive(join protocol.Join, request reactor.Request) {
	call := func(message reactor.Message, then reactor.Reply) {
		r.env.Call(reactor.Call{Message: message, Cause: request.Origin.Cause}, then)
	}
	admit := func(_ reactor.Result, err error) {
		if err != nil || join.Key == "" {
			request.Reply(nil, err)
		} else {
			call(join, request.Reply)
		}
	}
	call(protocol.Disown{Launch: join.Machine.Launch}, func(_ reactor.Result, err error) {
		switch {
		case err != nil && commands.CodeOf(err) != commands.Conflict:
			request.Reply(nil, err)
		case r.fleet.IsStranger(join.Machine):
			call(protocol.SetAside{Machine: join.Machine}, admit)
		default:
			admit(nil, nil)
		}
	})
}

func (r *restorer) wait(request reactor.Request) {
	_, resumes := request.Message.(protocol.Resume)
	switch {
	case !r.fleet.Paused() && resumes:
		request.Reply(r.settled, nil)
		return
	case !r.fleet.Paused():
		request.Reply(nil, commands.Refuse(commands.Conflict, "the controller is not paused"))
		return
	case resumes:
		r.resuming = &request.Origin
	case r.last != nil && r.last.unclaimed && r.env.Now().Sub(r.last.endedAt) < answerWithin:
		r.last.unclaimed = false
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
	if s.awaitsAgents() && s.beganAt.Before(r.startedAt.Add(protocol.ReconnectAllowance)) {
		r.env.After(surveyEvery, func() { r.take(r.surveyed) })
		return
	}
	differences := append([]commands.Difference{}, s.differences()...)
	if r.last == nil {
		r.announce(differences)
	}
	r.last, s.unclaimed = s, s.endedAt.Sub(s.beganAt) >= answerWithin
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
	r.env.Log().Warn("paused after a restore; cellactor resume --dry-run shows how the world differs from the log, and cellactor resume goes on", "differences", len(differences))
}

// settle is safe to repeat, and the end of the pause comes only after all of the rest is committed.
func (r *restorer) settle(s *survey, done func(error)) {
	var failure error
	each(r.env, s.settlement(), reactor.DefaultTimeout, func(_ reactor.Message, _ reactor.Result, err error) {
		// A quarantined entity takes no command, and no step either.
		if err != nil && commands.CodeOf(err) != commands.Internal {
			failure = commands.Refuse(commands.Unavailable, "the controller stays paused: %v", err)
		}
	}, func() {
		if failure != nil {
			done(failure)
			return
		}
		r.env.Call(reactor.Call{Message: protocol.EndPause{}, By: r.resuming.By, Cause: r.resuming.Cause}, func(_ reactor.Result, err error) {
			if err != nil {
				err = commands.Refuse(commands.Unavailable, "%v", err)
			}
			done(err)
		})
	})
}

// each sends messages side by side, and calls done when all have been answered.
func each(env reactor.Env, messages []reactor.Message, timeout time.Duration, answered func(reactor.Message, reactor.Result, error), done func()) {
	remaining := len(messages)
	if remaining == 0 {
		done()
	}
	for _, message := range messages {
		env.Call(reactor.Call{Message: message, Timeout: timeout, Cause: "request:" + commands.Resume}, func(result reactor.Result, err error) {
			answered(message, result, err)
			if remaining--; remaining == 0 {
				done()
			}
		})
	}
}
