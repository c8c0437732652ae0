package entity

import (
	"slices"
	"strconv"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// lookAtClockEvery is the most by which a timer that goes by the wall clock is late after that clock has jumped.
const lookAtClockEvery = 30 * time.Second

// A run is an effect that has been started. It stays, even when done, for as long as the state owes the effect.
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

// trackEffects starts the effects that are newly owed, and cancels the runs that are no longer owed.
func (s *Runner[S]) trackEffects() {
	var owed []Effect
	if s.fold.Quarantine == "" && (s.Paused == nil || !s.Paused()) {
		owed = s.rules.Effects(s.fold.State)
	}
	lacksRun := make(map[string]bool, len(owed))
	for _, effect := range owed {
		lacksRun[effect.ID] = true
	}
	s.runs = slices.DeleteFunc(s.runs, func(r *run) bool {
		r.dropped = !lacksRun[r.effect.ID]
		delete(lacksRun, r.effect.ID)
		if r.dropped {
			r.cancel()
		}
		return r.dropped
	})
	for _, effect := range owed {
		if !lacksRun[effect.ID] {
			continue
		}
		delete(lacksRun, effect.ID)
		r := &run{effect: effect, cause: "seq:" + strconv.FormatUint(s.fold.Seq, 10)}
		s.runs = append(s.runs, r)
		s.schedule(r, max(effect.GracePeriod, effect.NotBefore.Sub(s.env.Now())))
	}
}

func (s *Runner[S]) schedule(r *run, wait time.Duration) {
	switch grace := r.effect.GracePeriod; {
	case grace > 0 && wait > grace:
		s.countDown(r, wait-grace, false)
	case grace > 0:
		s.countDown(r, wait, true)
	case r.effect.ByWallClock && wait > 0:
		r.cancel = s.env.After(min(wait, lookAtClockEvery), func() { s.schedule(r, r.effect.NotBefore.Sub(s.env.Now())) })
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

// countDown fires a timer only if the log answers at both ends of its grace period. While the log is
// unreachable, an agent's report cannot be committed, so the agent must not be taken for late.
func (s *Runner[S]) countDown(r *run, wait time.Duration, inGrace bool) {
	r.cancel = s.env.After(wait, func() {
		r.cancel = s.askForNews(func(_ []events.Record, err error) {
			switch {
			case err != nil:
				r.failures++
				s.countDown(r, backoff.Quick.Delay(r.failures, s.fold.Key.Name), false)
			case inGrace:
				s.conclude(r, nil, nil)
			default:
				s.countDown(r, r.effect.GracePeriod, true)
			}
		})
	})
}

func (s *Runner[S]) conclude(r *run, result reactor.Result, err error) {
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
func (s *Runner[S]) repeat(r *run, err error) {
	if r.dropped {
		return
	}
	r.failures++
	if err != nil && r.failures >= 16 {
		s.warn(r.failures, "the effect "+r.effect.ID+" keeps failing", err)
	}
	s.schedule(r, backoff.Quick.Delay(r.failures, s.fold.Key.Name))
}
