package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/provider"
)

const (
	drainPoll = 50 * time.Millisecond
	// farewell is how long an empty controller waits for the user who asked for
	// the shutdown to hear that it is over.
	farewell = 2 * time.Second
)

// A Shutdown decides when the process stops after a down. The deleter does the work of the down.
type Shutdown struct {
	// Life ends when the controller stops.
	Life     context.Context
	Registry *registry.Registry
	Store    *readmodel.Store
	System   *actors.System
	// Cloud is nil unless cells are bought.
	Cloud provider.Cloud
	// Busy reports whether a user's request is being answered.
	Busy func() bool
	// ServingSince is when hosts could first log in.
	ServingSince time.Time
	// Drained is called once a down has left nothing.
	Drained func()
	Log     *slog.Logger

	// begun is set once the log has a down after which this controller is to stop.
	begun atomic.Bool
	// heard is set when a user has been told that nothing remains.
	heard atomic.Bool
}

// Down records that every pod and every cell is to be ended, and gives what remains.
// It is safe to repeat. Drained says when it is over.
func (s *Shutdown) Down(ctx context.Context, origin reactor.Origin) (commands.Remaining, error) {
	if !s.begun.Load() {
		if _, err := s.System.Ask(ctx, protocol.BeginDown{}, origin)(); err != nil {
			return commands.Remaining{}, err
		}
		s.stopAfterDown(origin.By)
	}
	remaining := s.remaining()
	if remaining.None() {
		s.heard.Store(true)
	} else {
		remaining.Trouble = cmp.Or(s.holdup(), remaining.Trouble)
	}
	return remaining, nil
}

// Resume deals with a down that the last controller left unfinished. A standby that was there when the down began
// stops after it, as that controller would have. Any other controller finishes the down, and then serves.
func (s *Shutdown) Resume(isCluster bool, startedAt time.Time) {
	switch down := s.Registry.Cluster().Down; {
	case down == nil:
	case isCluster && down.At.After(startedAt):
		s.stopAfterDown(down.By)
	default:
		s.Log.Warn("finishing a down that was cut short; new pods are taken once its pods and cells have ended", "by", down.By, "begun", down.At)
	}
}

func (s *Shutdown) stopAfterDown(by string) {
	if !s.begun.Swap(true) {
		s.Log.Info("going down: deleting every pod and ending every cell", "by", by)
		s.Registry.StayDown()
		go s.awaitDown(by)
	}
}

// holdup says what keeps a cloud's cells from ending, and is empty if they only need more time.
func (s *Shutdown) holdup() string {
	if s.Cloud == nil {
		return ""
	}
	var troubles []string
	isEnding := func(fold entity.Fold[node.State]) bool { return fold.State.Ending != nil && !fold.State.Terminated }
	for _, fold := range s.Store.Nodes.Select(isEnding) {
		if trouble := s.Cloud.Trouble(fold.Key.Name); trouble.Error != "" {
			troubles = append(troubles, fold.Key.Name+": "+trouble.Error)
		}
	}
	if len(troubles) > 0 {
		return slices.Min(troubles)
	}
	for _, open := range s.Registry.OpenLaunches() {
		if open.GoingDown {
			return fmt.Sprintf("a launch may have bought instances, which the cloud can take until %s to show: %s",
				open.RetryAt.UTC().Format("15:04:05 MST"), cmp.Or(open.Trouble, "its answer was never recorded"))
		}
	}
	return ""
}

// LeftNothing reports whether a down has ended everything, with no quarantined object that may have a cell.
func (s *Shutdown) LeftNothing() bool {
	if !s.begun.Load() {
		return false
	}
	left := s.remaining()
	return left.None() && left.Quarantined == 0
}

func (s *Shutdown) remaining() commands.Remaining {
	return s.Registry.Remaining(time.Since(s.ServingSince) < protocol.ReconnectGracePeriod)
}

// awaitDown calls Drained once the log says that the down has finished, and nothing has come since.
func (s *Shutdown) awaitDown(by string) {
	var emptyFor time.Duration
	for backoff.Sleep(s.Life, drainPoll) {
		emptyFor += drainPoll
		switch {
		case s.Registry.Cluster().Down != nil:
			emptyFor = 0
		case !s.remaining().None(): // A create or a launch was on its way.
			emptyFor = 0
			s.System.Send(reactor.Request{
				Message: protocol.BeginDown{}, Origin: reactor.Origin{By: by, Cause: "request:" + commands.Down}, Reply: reactor.NoReply,
			})
		case emptyFor > farewell || emptyFor > drainPoll && s.heard.Load() && !s.Busy():
			s.Drained()
			return
		}
	}
}
