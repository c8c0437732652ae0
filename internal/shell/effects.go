package shell

import (
	"slices"
	"strconv"
	"time"

	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/reactor"
)

// A run is an effect that has been taken up. It stays, even when done, for as
// long as the state owes the effect.
type run struct {
	effect   Effect
	cause    string
	failures int
	cancel   reactor.Cancel
	dropped  bool
}

// Wake tells a reactor that a pause is over.
type Wake struct{ Address reactor.Address }

// To implements reactor.Message.
func (m Wake) To() reactor.Address { return m.Address }

// trackEffects starts what is owed and not taken up, and cancels the rest.
func (s *Shell[S]) trackEffects() {
	var owed []Effect
	if s.fold.Quarantine == "" && (s.Paused == nil || !s.Paused()) {
		owed = s.rules.Effects(s.fold.State)
	}
	s.runs = slices.DeleteFunc(s.runs, func(r *run) bool {
		r.dropped = !slices.ContainsFunc(owed, func(e Effect) bool { return e.ID == r.effect.ID })
		if r.dropped {
			r.cancel()
		}
		return r.dropped
	})
	for _, effect := range owed {
		if slices.ContainsFunc(s.runs, func(r *run) bool { return r.effect.ID == effect.ID }) {
			continue
		}
		r := &run{effect: effect, cause: "seq:" + strconv.FormatUint(s.fold.Seq, 10)}
		s.runs = append(s.runs, r)
		s.schedule(r, max(effect.Allowance, effect.NotBefore.Sub(s.env.Now())))
	}
}

func (s *Shell[S]) schedule(r *run, wait time.Duration) {
	switch allowance := r.effect.Allowance; {
	case allowance > 0 && wait > allowance:
		s.countDown(r, wait-allowance, false)
	case allowance > 0:
		s.countDown(r, wait, true)
	case r.effect.Message == nil:
		r.cancel = s.env.After(wait, func() { s.conclude(r, nil, nil) })
	case wait > 0:
		r.cancel = s.env.After(wait, func() { s.schedule(r, 0) })
	default:
		sent := s.env.Now()
		call := reactor.Call{Message: r.effect.Message, Cause: r.cause, Timeout: r.effect.Timeout}
		r.cancel = s.env.Call(call, func(result reactor.Result, err error) {
			if s.env.Now().Sub(sent) > backoff.Quick.Cap {
				r.failures = 0 // A long wait for the answer was backoff enough.
			}
			s.conclude(r, result, err)
		})
	}
}

// countDown ends a timer only if the log answers at both ends of its allowance.
// While the log is out of reach, what an agent says cannot be committed.
func (s *Shell[S]) countDown(r *run, wait time.Duration, inAllowance bool) {
	r.cancel = s.env.After(wait, func() {
		r.cancel = s.env.Call(s.askForNews(), func(_ reactor.Result, err error) {
			switch {
			case err != nil:
				r.failures++
				s.countDown(r, backoff.Quick.Delay(r.failures, s.fold.Key.Name), false)
			case inAllowance:
				s.conclude(r, nil, nil)
			default:
				s.countDown(r, r.effect.Allowance, true)
			}
		})
	})
}

func (s *Shell[S]) conclude(r *run, result reactor.Result, err error) {
	var command reactor.Message
	if r.effect.Then != nil {
		command = r.effect.Then(result, err)
	}
	switch {
	case command != nil:
		s.queue = append(s.queue, reactor.Request{
			Message: command,
			Origin:  reactor.Origin{By: s.fold.Key.String(), Cause: r.cause},
			Reply:   func(reactor.Result, error) { s.repeat(r, err) },
		})
		s.work()
	case err != nil:
		s.repeat(r, err)
	}
}

// repeat runs an effect again, unless its result has settled what was owed.
func (s *Shell[S]) repeat(r *run, err error) {
	if r.dropped {
		return
	}
	r.failures++
	if err != nil && r.failures >= 16 {
		s.warn(r.failures, "the effect "+r.effect.ID+" keeps failing", err)
	}
	s.schedule(r, backoff.Quick.Delay(r.failures, s.fold.Key.Name))
}
