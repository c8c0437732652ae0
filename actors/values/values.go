// Package values holds the rules of a Secret or a ConfigMap. It never sees a
// value: those are sealed before the command is sent, and it only decides which
// sealed message is the current one, and has the earlier ones erased.
package values

import (
	"fmt"
	"maps"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Rules are the pure functions of a Secret or a ConfigMap.
type Rules struct{}

// State is the fold of one name's commits.
type State struct {
	UID       string
	CreatedAt time.Time
	// Current is nil while no object has the name.
	Current *events.ValuesApplied
	// ChangedAt is the sequence of the last commit that applied or deleted it.
	ChangedAt uint64

	key events.Key
	// Sealed messages before minSealed must be erased. Those before erased have been.
	minSealed, erased uint64
}

// NextSealed is the first sequence that the next values may have.
func (s State) NextSealed() uint64 {
	if s.Current != nil {
		return s.Current.Sealed + 1
	}
	return s.minSealed
}

type erased struct{ protocol.EraseValues }

func (e erased) To() reactor.Address { return e.Key }

// Decide gives the events that a command leads to, or a refusal.
func (Rules) Decide(s State, command reactor.Message, _ time.Time) (entity.Decision, error) {
	decision := entity.Decision{UID: s.UID}
	switch c := command.(type) {
	case protocol.ApplyValues:
		return s.apply(c)
	case protocol.DeleteValues:
		if err := s.find(c.Key, c.UID); err != nil {
			return decision, err
		}
		decision.Events = events.List{events.ValuesDeleted{Below: max(c.Below, s.Current.Sealed+1)}}
	case erased:
		if c.Below > s.erased {
			decision.Events = events.List{events.ValuesErased{Below: c.Below}}
		}
	default:
		return decision, fmt.Errorf("a %s does not take %T", command.To().Kind, command)
	}
	return decision, nil
}

func (s State) apply(c protocol.ApplyValues) (entity.Decision, error) {
	decision, next := entity.Decision{UID: s.UID}, c.Values
	switch now := s.Current; {
	case now == nil:
		decision.UID = c.UID
	case now.Type != next.Type:
		return decision, commands.RefuseField("type", "is %s, and cannot change; delete the %s first", now.Type, c.Key.Kind)
	case now.Immutable && (!next.Immutable || now.DataDigest != next.DataDigest):
		return decision, commands.RefuseField("immutable", "is set, so the data cannot change; delete the %s first", c.Key.Kind)
	case c.Lost == now.Sealed: // The vault has lost the current values, so even equal ones are recorded.
	case now.Immutable == next.Immutable && now.DataDigest == next.DataDigest &&
		now.AnnotationsDigest == next.AnnotationsDigest && maps.Equal(now.Labels, next.Labels):
		return decision, nil
	}
	if next.Sealed == 0 || next.Sealed < s.minSealed {
		return decision, commands.Refuse(commands.Unavailable, "%s changed while this was on its way; try again", c.Key)
	}
	decision.Events = events.List{next}
	return decision, nil
}

func (s State) find(key events.Key, uid string) error {
	switch {
	case s.Current == nil:
		return commands.Refuse(commands.NotFound, "%s %q not found", key.Kind, key.Name)
	case uid != "" && uid != s.UID:
		return commands.Refuse(commands.Conflict, "%s %q has the UID %s, not %s", key.Kind, key.Name, s.UID, uid)
	}
	return nil
}

// Tombstone implements entity.Closable.
func (Rules) Tombstone(s State) (events.Archived, bool) {
	return events.Archived{Below: s.minSealed}, s.Current == nil && s.erased >= s.minSealed
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch e := event.(type) {
	case events.ValuesApplied:
		if s.Current == nil {
			s.UID, s.CreatedAt = in.UID, in.Time
		}
		if s.ChangedAt == 0 {
			s.erased = e.Sealed // The first values replace none.
		}
		s.key, s.Current, s.ChangedAt, s.minSealed = in.Key(), &e, in.Seq, e.Sealed
	case events.ValuesDeleted:
		s.Current, s.ChangedAt, s.minSealed = nil, in.Seq, e.Below
	case events.ValuesErased:
		s.erased = e.Below
	case events.Archived:
		s.minSealed, s.erased = e.Below, e.Below
	}
	return s
}

// Effects lists what is owed: the erasure of values that have been replaced.
func (Rules) Effects(s State) []entity.Effect {
	if s.erased >= s.minSealed {
		return nil
	}
	erase := protocol.EraseValues{Key: s.key, Below: s.minSealed}
	return []entity.Effect{{ID: fmt.Sprint("erase/", s.minSealed), Message: erase, Then: entity.OnSuccess(erased{erase})}}
}
