package entity_test

import (
	"testing"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/engine/reactor/reactortest"
)

// A setClock is a fake whose wall clock can be set, while its timers go on as they were.
type setClock struct {
	reactortest.Env
	by time.Duration
}

func (c *setClock) Now() time.Time { return c.Env.Now().Add(c.by) }

type alarm struct{ entity.Effect }

func (alarm) Decide(int, reactor.Message, time.Time) (entity.Decision, error) {
	return entity.Decision{}, nil
}
func (alarm) Evolve(state int, _ events.Event, _ events.Commit) int { return state }
func (a alarm) Effects(int) []entity.Effect                         { return []entity.Effect{a.Effect} }

func TestATimerByTheWallClockFollowsThatClock(t *testing.T) {
	for _, by := range []time.Duration{-time.Hour, 0, 23 * time.Hour} {
		var env setClock
		var firedAt time.Time
		due := env.Now().Add(24 * time.Hour)
		timer := entity.Effect{NotBefore: due, ByWallClock: true, Then: func(reactor.Result, error) reactor.Message {
			firedAt = env.Now()
			return nil
		}}
		entity.New(&env, alarm{timer}, entity.Fold[int]{}, nil).Start()
		env.by = by
		for range 26 * 60 * 2 {
			env.Advance(30 * time.Second)
		}
		if !firedAt.Equal(due) {
			t.Errorf("with the clock set by %s, it fires at %s", by, firedAt)
		}
	}
}
