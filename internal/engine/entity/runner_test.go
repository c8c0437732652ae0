package entity_test

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// The simulator tests the runner against lost and late messages. These tests are
// for what it leaves out: panics, and limits.

// A counter's state is the number of its events.
type counter struct{}

type order struct{ name, verb string }

func (o order) To() reactor.Address { return events.NodeKey(o.name) }

func (counter) Decide(_ int, command reactor.Message, _ time.Time) (entity.Decision, error) {
	switch verb := command.(order).verb; verb {
	case "panic":
		panic("injected")
	case "wait":
		return entity.Decision{Withhold: true}, nil
	default:
		return entity.Record(events.NodeJoined{Key: verb}), nil
	}
}
func (counter) Evolve(n int, _ events.Event, _ events.Commit) int { return n + 1 }
func (counter) Effects(int) []entity.Effect                       { return nil }

type rig struct {
	*actors.System
	ctx  context.Context
	last atomic.Pointer[entity.Fold[int]]
}

func start(t *testing.T) *rig {
	r, log := &rig{ctx: t.Context()}, &eventlog.Memory{}
	r.System = actors.New(actors.Config{
		Kinds: []events.Kind{events.KindNode},
		New: func(key reactor.Address, env reactor.Env) reactor.Reactor {
			return entity.New(env, counter{}, entity.Fold[int]{Key: key}, func(fold entity.Fold[int]) { r.last.Store(&fold) })
		},
		Outside: func(ctx context.Context, request reactor.Request) (reactor.Result, error) {
			return entity.ServeLog(ctx, log, request.Message)
		},
		Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(r.Stop)
	return r
}

func (r *rig) send(name, verb string) error {
	ctx, cancel := context.WithTimeout(r.ctx, testbed.Timeout)
	defer cancel()
	_, err := r.Ask(ctx, order{name, verb}, reactor.Origin{})()
	return err
}

func TestAnEntityReloadsAfterAPanicAndIsQuarantinedAfterFive(t *testing.T) {
	r := start(t)
	for n := 1; n <= 5; n++ {
		testbed.Must(t, r.send("a", "count"))
		if r.last.Load().State != n {
			t.Fatalf("the count is %d, want %d", r.last.Load().State, n)
		}
		if err := r.send("a", "panic"); err == nil || !strings.Contains(err.Error(), "restarted") {
			t.Fatalf("the command that panics got %v", err)
		}
	}
	if err := r.send("a", "count"); commands.CodeOf(err) != commands.Internal || r.last.Load().Quarantine == "" || r.last.Load().State != 5 {
		t.Errorf("got %v, with the fold %+v", err, r.last.Load())
	}
	testbed.Must(t, r.send("b", "count"))
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	r := start(t)
	for range 256 {
		r.Send(reactor.Request{
			Message: order{"a", "wait"}, Reply: func(_ reactor.Result, err error) { t.Errorf("a withheld answer came: %v", err) },
		})
	}
	if err := r.send("a", "count"); commands.CodeOf(err) != commands.Unavailable || !strings.Contains(err.Error(), "too many") {
		t.Errorf("got %v", err)
	}
}

func TestACommitTooLargeForNATSIsRefused(t *testing.T) {
	r := start(t)
	if err := r.send("a", strings.Repeat("x", eventlog.MaxEntryBytes)); commands.CodeOf(err) != commands.TooLarge {
		t.Errorf("got %v", err)
	}
	testbed.Must(t, r.send("a", "count"))
}
