// Package deletion holds the rules of the deletion of a set of pods. One commit dooms
// them all, so neither a freed cell nor a crash can start those that are deleted last.
package deletion

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Kind describes the entity.
var Kind = kind.Of[State]{
	Info: kind.Info{
		Name:    events.KindDeletion,
		Aliases: []string{"deletions"},
		Evicted: true,
		// The dispenser hears of a deletion before the deleter, which frees the cells.
		Watchers: []reactor.Address{protocol.Dispenser, protocol.Deleter},
	},
	Rules: Rules{},
	Summarize: func(fold entity.Fold[State]) protocol.Summary {
		summary := fold.State.Summary()
		summary.Key = fold.Key
		summary.Open = summary.Open && fold.Quarantine == ""
		return summary
	},
}

// Rules are the pure functions of a deletion.
type Rules struct{}

// State is the fold of its commits.
type State struct {
	Begun events.SetDeletionBegun
	Open  bool

	key events.Key
	seq uint64
	by  string
}

// Decide gives the events that a command leads to.
func (Rules) Decide(s State, command reactor.Message, _ time.Time) (entity.Decision, error) {
	switch c := command.(type) {
	case protocol.BeginDeletion:
		switch {
		case s.Open:
			return entity.Decision{}, nil
		case c.Count == 0:
			return entity.Record(c.SetDeletionBegun, events.SetDeletionFinished{}), nil
		}
		return entity.Record(c.SetDeletionBegun), nil
	case protocol.FinishDeletion:
		if !s.Open || c.Seq != s.seq {
			return entity.Decision{}, nil
		}
		return entity.Record(events.SetDeletionFinished{}), nil
	}
	return entity.Decision{}, fmt.Errorf("a deletion does not take %T", command)
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch e := event.(type) {
	case events.SetDeletionBegun:
		return State{Begun: e, Open: true, key: in.Key(), seq: in.Seq, by: in.By}
	case events.SetDeletionFinished:
		s.Open = false
	case events.Archived:
		return State{key: in.Key()}
	}
	return s
}

// Effects lists what a deletion owes, which is nothing: the deleter works from its summary.
func (Rules) Effects(State) []entity.Effect { return nil }

// Tombstone implements entity.Closable.
func (Rules) Tombstone(s State) (events.Archived, bool) { return events.Archived{}, !s.Open }

// Summary is what the other actors need to know of the deletion.
func (s State) Summary() protocol.DeletionSummary {
	summary := protocol.DeletionSummary{Key: s.key, Seq: s.seq, By: s.by, GracePeriodSeconds: s.Begun.GracePeriodSeconds, Open: s.Open}
	if s.Open {
		summary.Members, _ = protocol.MembersOf(s.Begun.PodSet) // The gateway has refused a bad selector.
	}
	return summary
}
