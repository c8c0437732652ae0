// Package cluster holds the rules of the entity that records what is done to the log
// itself: its archives, backups and restores. It also records each down.
package cluster

import (
	"fmt"
	"slices"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Kind describes the entity.
var Kind = kind.Of[State]{
	Info: kind.Info{
		Name:     events.KindCluster,
		Watchers: []reactor.Address{protocol.Dispenser, protocol.Inventory, protocol.Daemons, protocol.Deleter},
	},
	Rules: Rules{},
	Summarize: func(fold entity.Fold[State]) protocol.Summary {
		summary := fold.State.Summary()
		summary.Open = summary.Open && fold.Quarantine == ""
		return summary
	},
}

// Rules are the pure functions of the cluster.
type Rules struct{}

// State is the fold of its commits.
type State struct {
	// Archives hold the log's start, with no gap and no overlap.
	Archives []events.ArchiveWritten
	// RestoredSeq is the last restore's place in the log, or 0.
	RestoredSeq uint64
	Paused      bool
	// Down is set while one is under way.
	Down *Down `json:",omitempty"`
}

// A Down says who began it, and where in the log.
type Down struct {
	Seq uint64
	By  string
	At  time.Time
}

// Summary is what the other actors need to know of a down.
func (s State) Summary() protocol.DeletionSummary {
	if s.Down == nil {
		return protocol.DeletionSummary{Key: events.ClusterKey}
	}
	return protocol.DeletionSummary{Key: events.ClusterKey, Seq: s.Down.Seq, By: s.Down.By, Open: true}
}

// LastArchive is zero if there is none.
func (s State) LastArchive() events.ArchiveWritten {
	if len(s.Archives) == 0 {
		return events.ArchiveWritten{}
	}
	return s.Archives[len(s.Archives)-1]
}

// Decide gives the events that a command leads to, or a refusal.
func (Rules) Decide(s State, command reactor.Message, _ time.Time) (entity.Decision, error) {
	switch c := command.(type) {
	case protocol.RecordArchive:
		if slices.Contains(s.Archives, c.ArchiveWritten) {
			return entity.Decision{}, nil
		}
		if next := s.LastArchive().Through + 1; c.From != next {
			return entity.Decision{}, commands.Refuse(commands.Conflict,
				"the next archive must start at commit %d, and this one starts at %d", next, c.From)
		}
		return entity.Record(c.ArchiveWritten), nil
	case protocol.RecordBackup:
		return entity.Record(events.BackupBegun{}), nil
	case protocol.BeginDown:
		if s.Down != nil {
			return entity.Decision{}, nil
		}
		return entity.Record(events.DownBegun{}), nil
	case protocol.FinishDown:
		if s.Down == nil || s.Down.Seq != c.Seq {
			return entity.Decision{}, nil
		}
		return entity.Record(events.DownFinished{}), nil
	case protocol.EndPause:
		if !s.Paused {
			return entity.Decision{}, nil
		}
		return entity.Record(events.Resumed{}), nil
	}
	return entity.Decision{}, fmt.Errorf("the cluster does not take %T", command)
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch e := event.(type) {
	case events.ArchiveWritten:
		s.Archives = append(slices.Clip(s.Archives), e)
	case events.Restored:
		s.RestoredSeq, s.Paused = in.Seq, true
	case events.DownBegun:
		s.Down = &Down{Seq: in.Seq, By: in.By, At: in.Time}
	case events.DownFinished:
		s.Down = nil
	case events.Resumed:
		s.Paused = false
	}
	return s
}

// Effects lists what the cluster owes, which is nothing.
func (Rules) Effects(State) []entity.Effect { return nil }
