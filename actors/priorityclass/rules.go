// Package priorityclass holds the rules of a PriorityClass. The dispenser looks a pod's priority up by the class's
// name, so nothing that a user writes into a pod can raise it further.
package priorityclass

import (
	"fmt"
	"time"

	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Rules are the pure functions of a class.
type Rules struct{}

// State is the fold of one name's commits.
type State struct {
	// Class is nil while the name is free.
	Class     *schedulingv1.PriorityClass
	CreatedAt time.Time
}

// Apply creates or replaces a class that has been admitted. The UID is for one that is new.
type Apply struct {
	Class *schedulingv1.PriorityClass
	UID   string
}

// Delete ends a class. The UID is optional.
type Delete struct {
	Key events.Key
	UID string
}

// To implements reactor.Message.
func (c Apply) To() reactor.Address { return events.PriorityClassKey(c.Class.Name) }

// To implements reactor.Message.
func (c Delete) To() reactor.Address { return c.Key }

// Decide gives the events that a command leads to, or a refusal.
func (Rules) Decide(s State, command reactor.Message, _ time.Time) (entity.Decision, error) {
	switch c := command.(type) {
	case Apply:
		return s.apply(c), nil
	case Delete:
		return s.delete(c)
	}
	return entity.Decision{}, fmt.Errorf("a priorityclass does not take %T", command)
}

func (s State) apply(c Apply) entity.Decision {
	next := *c.Class
	next.UID = types.UID(c.UID)
	if s.Class != nil {
		next.UID = s.Class.UID
	}
	decision := entity.Decision{UID: string(next.UID)}
	if !equality.Semantic.DeepEqual(&next, s.Class) {
		decision.Events = events.List{events.PriorityClassApplied{Class: &next}}
	}
	return decision
}

func (s State) delete(c Delete) (entity.Decision, error) {
	switch {
	case s.Class == nil:
		return entity.Decision{}, commands.Refuse(commands.NotFound, "priorityclass %q not found", c.Key.Name)
	case c.UID != "" && c.UID != string(s.Class.UID):
		return entity.Decision{}, commands.Refuse(commands.Conflict, "priorityclass %q has the UID %s, not %s", c.Key.Name, s.Class.UID, c.UID)
	}
	return entity.Decision{UID: string(s.Class.UID), Events: events.List{events.PriorityClassDeleted{}}}, nil
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch e := event.(type) {
	case events.PriorityClassApplied:
		if s.Class == nil {
			s.CreatedAt = in.Time
		}
		s.Class = e.Class
	case events.PriorityClassDeleted:
		return State{}
	}
	return s
}

// Effects lists what a class owes, which is nothing.
func (Rules) Effects(State) []entity.Effect { return nil }
