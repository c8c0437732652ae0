package entity

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

const (
	// maxQueue bounds the commands that wait for one entity.
	maxQueue = 256
	// maxCrashes is how many panics in quick succession quarantine an entity.
	maxCrashes = 5
)

// A Runner is the reactor of one entity.
type Runner[S any] struct {
	env     reactor.Env
	rules   Rules[S]
	observe func(Fold[S])
	// Paused, if set, holds back every effect for as long as it reports true. A Wake follows.
	Paused func() bool
	// Unsure says that the fold is empty in memory, but the entity may have been evicted. A commit is still tried
	// at once, since the conditional append fails if there is a history. Any other answer waits for a load.
	Unsure bool

	fold Fold[S]
	// newest is the highest sequence that the subject is known to have reached.
	newest uint64
	// busy is set while an append or a load is under way. Nothing is decided then.
	busy     bool
	queue    []reactor.Request
	withheld []reactor.Request
	runs     []*run
}

// New makes the runner of an entity that has been replayed up to fold. Each
// later fold goes to observe, before any reply or effect that follows from it.
func New[S any](env reactor.Env, rules Rules[S], fold Fold[S], observe func(Fold[S])) *Runner[S] {
	return &Runner[S]{env: env, rules: rules, fold: fold, observe: observe}
}

// Start runs the effects that the state owes, so recovery needs no path of its own.
func (s *Runner[S]) Start() {
	if s.env.Crashes() == 0 {
		s.trackEffects()
		return
	}
	// The crash may have interrupted an append, so read the log first.
	s.load(1, func(records []events.Record) {
		for _, record := range records {
			s.fold = s.fold.Apply(s.rules, record)
		}
		if s.env.Crashes() >= maxCrashes && s.fold.Quarantine == "" {
			s.fold.Quarantine = "its actor kept panicking"
		}
		s.advance(nil)
		s.resume()
	})
}

// Receive implements reactor.Reactor.
func (s *Runner[S]) Receive(request reactor.Request) {
	switch m := request.Message.(type) {
	case Stored:
		s.newest = max(s.newest, m.Seq)
	case Wake:
		s.trackEffects()
	default:
		if s.hasRoom() {
			s.queue = append(s.queue, request)
		} else {
			request.Reply(nil, commands.Refuse(commands.Unavailable, "%s has too many commands waiting", s.fold.Key))
		}
	}
	s.work()
}

func (s *Runner[S]) hasRoom() bool {
	now := s.env.Now()
	expired := func(r reactor.Request) bool { return r.Expired(now) }
	s.queue, s.withheld = slices.DeleteFunc(s.queue, expired), slices.DeleteFunc(s.withheld, expired)
	return len(s.queue)+len(s.withheld) < maxQueue
}

func (s *Runner[S]) resume() {
	s.busy = false
	s.work()
}

func (s *Runner[S]) work() {
	for !s.busy {
		switch {
		case s.newest > s.fold.Seq && s.fold.Quarantine == "":
			s.catchUp()
		case len(s.queue) > 0:
			s.decide(s.next())
		default:
			// A runner that has crashed does not retire, so that its crashes add up.
			if len(s.runs) == 0 && len(s.withheld) == 0 && s.env.Crashes() == 0 {
				s.env.Retire()
			}
			return
		}
	}
}

func (s *Runner[S]) decide(request reactor.Request) {
	now := s.env.Now()
	if s.fold.Quarantine != "" {
		request.Reply(nil, commands.Refuse(commands.Internal, "%s is quarantined: %s", s.fold.Key, s.fold.Quarantine))
		return
	}
	if answer, repeated := s.fold.firstAnswer(request.Origin.Request, now); repeated {
		request.Reply(answer, nil)
		return
	}
	decision, err := s.decision(request.Message, now)
	unchanged := len(decision.Events) == 0
	switch {
	case s.Unsure && (err != nil || unchanged || request.Origin.DryRun):
		s.queue = slices.Insert(s.queue, 0, request)
		s.catchUp()
	case err != nil:
		request.Reply(nil, err)
	case request.Origin.DryRun:
		request.Reply(Accepted{UID: decision.UID, Unchanged: unchanged}, nil)
	case unchanged && request.Origin.Request == "":
		s.answer(request, decision, s.fold.Seq)
	default:
		s.commit(request, decision)
	}
}

func (s *Runner[S]) decision(command reactor.Message, now time.Time) (Decision, error) {
	if archive, is := command.(Archive); is {
		return s.fold.archive(s.rules, archive.Through, now)
	}
	return s.rules.Decide(s.fold.State, command, now)
}

func (s *Runner[S]) answer(request reactor.Request, decision Decision, seq uint64) {
	if decision.Withhold {
		s.withheld = append(s.withheld, request)
		return
	}
	request.Reply(Accepted{UID: decision.UID, Seq: seq, Unchanged: len(decision.Events) == 0}, nil)
}

func (s *Runner[S]) commit(request reactor.Request, decision Decision) {
	facts := decision.Events
	if len(facts) == 0 {
		facts = []events.Event{events.NothingChanged{}}
	}
	entry, err := s.fold.Entry(events.Commit{
		ID: s.env.NewID(), UID: decision.UID, Time: s.env.Now().UTC(),
		By: request.Origin.By, Cause: request.Origin.Cause, Request: request.Origin.Request, Events: facts,
	})
	if err != nil {
		request.Reply(nil, err)
		return
	}
	s.append(entry, 1, func(records []events.Record) {
		s.advance(records)
		// Our commit could only land right after Prev, and its ID makes its bytes unique.
		if len(records) > 0 && bytes.Equal(records[0].Data, entry.Data) {
			s.answer(request, decision, records[0].Seq)
		} else {
			s.queue = slices.Insert(s.queue, 0, request)
		}
		s.resume()
	})
}

// append repeats the same entry until the log holds a record after entry.Prev, ours or not, and gives
// the new records to done. It gives none if the subject has been emptied.
func (s *Runner[S]) append(entry eventlog.Entry, try int, done func([]events.Record)) {
	s.busy = true
	again := func() { s.later(try, func() { s.append(entry, try+1, done) }) }
	reactor.Ask(s.env, reactor.Call{Bare: true}, Append{entry}, func(seq uint64, err error) {
		switch {
		case err == nil:
			done([]events.Record{{Key: entry.Key, Seq: seq, Data: entry.Data}})
		case errors.Is(err, eventlog.ErrConflict):
			s.load(1, func(records []events.Record) {
				switch {
				case len(records) > 0:
					done(records)
				case s.fold.Archived():
					s.fold = Fold[S]{Key: s.fold.Key}
					done(nil)
				default:
					again() // The conflicting append is still in flight, and may be ours.
				}
			})
		default:
			s.warn(try, "an append has no answer yet", err)
			again()
		}
	})
}

func (s *Runner[S]) catchUp() {
	s.newest = 0
	s.load(1, func(records []events.Record) {
		s.Unsure = false
		if len(records) > 0 {
			s.advance(records)
		}
		s.resume()
	})
}

func (s *Runner[S]) load(try int, done func([]events.Record)) {
	s.busy = true
	s.askForNews(func(records []events.Record, err error) {
		if err != nil {
			s.warn(try, "the log cannot be read", err)
			s.later(try, func() { s.load(try+1, done) })
			return
		}
		done(records)
	})
}

func (s *Runner[S]) askForNews(reply func([]events.Record, error)) reactor.Cancel {
	return reactor.Ask(s.env, reactor.Call{Bare: true}, Load{Key: s.fold.Key, After: s.fold.Seq}, reply)
}

// advance folds in records, tells the observer, updates the effects, and queues the withheld commands again.
func (s *Runner[S]) advance(records []events.Record) {
	for _, record := range records {
		s.fold = s.fold.Apply(s.rules, record)
	}
	s.Unsure = false
	s.observe(s.fold)
	s.trackEffects()
	s.queue, s.withheld = append(s.queue, s.withheld...), nil
}

func (s *Runner[S]) later(try int, retry func()) {
	s.env.After(backoff.Quick.Delay(try, s.fold.Key.Name), retry)
}

// warn logs the 4th, 8th, 16th… failure, so that a short outage is quiet and a long outage does not flood the output.
func (s *Runner[S]) warn(try int, what string, err error) {
	if try >= 4 && try&(try-1) == 0 {
		s.env.Log().Warn(what, "tries", try, "error", err)
	}
}
