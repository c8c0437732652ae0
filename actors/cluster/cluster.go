// Package cluster holds the rules of the entity that records what is done to the log
// itself: its archives, backups and restores.
package cluster

import (
	"fmt"
	"slices"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// Rules are the pure functions of the cluster.
type Rules struct{}

// State is the fold of its commits.
type State struct {
	// Archives hold the log's start, with no gap and no overlap.
	Archives []events.ArchiveWritten
	// RestoredSeq is the last restore's place in the log, or 0.
	RestoredSeq uint64
	Paused      bool
}

// LastArchive is zero if there is none.
func (s State) LastArchive() events.ArchiveWritten {
	if len(s.Archives) == 0 {
		return events.ArchiveWritten{}
	}
	return s.Archives[len(s.Archives)-1]
}

// Decide gives the events that a command leads to, or a refusal.
func (Rules) Decide(s State, command reactor.Message, _ time.Time) (shell.Decision, error) {
	switch c := command.(type) {
	case protocol.RecordArchive:
		if slices.Contains(s.Archives, c.ArchiveWritten) {
			return shell.Decision{}, nil
		}
		if next := s.LastArchive().Through + 1; c.From != next {
			return shell.Decision{}, commands.Refuse(commands.Conflict, "the next archive must start at commit %d, and this one starts at %d", next, c.From)
		}
		return shell.Record(c.ArchiveWritten), nil
	case protocol.RecordBackup:
		return shell.Record(events.BackupBegun{}), nil
	case protocol.EndPause:
		if !s.Paused {
			return shell.Decision{}, nil
		}
		return shell.Record(events.Resumed{}), nil
	}
	return shell.Decision{}, fmt.Errorf("the cluster does not take %T", command)
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch e := event.(type) {
	case events.ArchiveWritten:
		s.Archives = append(slices.Clip(s.Archives), e)
	case events.Restored:
		s.RestoredSeq, s.Paused = in.Seq, true
	case events.Resumed:
		s.Paused = false
	}
	return s
}

// Effects lists what the cluster owes, which is nothing.
func (Rules) Effects(State) []shell.Effect { return nil }
