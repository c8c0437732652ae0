// Package roster holds the rules of the users. They are one entity, so that no two
// can get the same key or the same NATS account.
package roster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Kind describes the entity.
var Kind = kind.Of[State]{Info: kind.Info{Name: events.KindRoster, Aliases: []string{"users"}}, Rules: Rules{}}

// Rules are the pure functions of the roster.
type Rules struct{}

// State is the fold of its commits.
type State struct {
	// Users are in order of name.
	Users []events.UserAdded
	// opened counts the accounts that have been given out, and vacated has those that came back, the oldest first.
	opened  int
	vacated []int
}

// WithKey gives the user who has a key.
func (s State) WithKey(key string) (events.UserAdded, bool) {
	return s.find(func(user events.UserAdded) bool { return user.Key == key })
}

func (s State) named(name string) (events.UserAdded, bool) {
	return s.find(func(user events.UserAdded) bool { return user.Name == name })
}

func (s State) find(matches func(events.UserAdded) bool) (events.UserAdded, bool) {
	if i := slices.IndexFunc(s.Users, matches); i >= 0 {
		return s.Users[i], true
	}
	return events.UserAdded{}, false
}

// Decide gives the events that a command leads to, or a refusal.
func (Rules) Decide(s State, command reactor.Message, _ time.Time) (entity.Decision, error) {
	switch c := command.(type) {
	case protocol.AddUser:
		return s.add(c.User)
	case protocol.RemoveUser:
		user, exists := s.named(c.Name)
		if !exists {
			return entity.Decision{}, commands.Refuse(commands.NotFound, "user %q not found", c.Name)
		}
		return entity.Record(events.UserRemoved{Name: c.Name}), access.CheckManages(c.By, user.User)
	}
	return entity.Decision{}, fmt.Errorf("the roster does not take %T", command)
}

func (s State) add(user events.User) (entity.Decision, error) {
	_, nameTaken := s.named(user.Name)
	_, keyTaken := s.WithKey(user.Key)
	switch {
	case nameTaken:
		return entity.Decision{}, commands.Refuse(commands.AlreadyExists,
			"user %q already exists; to change one, remove it and add it again", user.Name)
	case keyTaken:
		return entity.Decision{}, commands.Refuse(commands.AlreadyExists, "another user has that key")
	// An account is used again as late as can be, in case its last user has yet to be cut off.
	case s.opened < access.MaxUsers:
		return entity.Record(events.UserAdded{User: user, Account: s.opened + 1}), nil
	case len(s.vacated) > 0:
		return entity.Record(events.UserAdded{User: user, Account: s.vacated[0]}), nil
	}
	return entity.Decision{}, commands.Refuse(commands.TooLarge, "there are %d users, which is the limit", access.MaxUsers)
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, _ events.Commit) State {
	switch e := event.(type) {
	case events.UserAdded:
		s.Users = append(slices.Clip(s.Users), e)
		slices.SortFunc(s.Users, func(a, b events.UserAdded) int { return cmp.Compare(a.Name, b.Name) })
		s.opened = max(s.opened, e.Account)
		s.vacated = slices.DeleteFunc(slices.Clone(s.vacated), func(account int) bool { return account == e.Account })
	case events.UserRemoved:
		user, _ := s.named(e.Name)
		s.Users = slices.DeleteFunc(slices.Clone(s.Users), func(other events.UserAdded) bool { return other.Name == e.Name })
		s.vacated = append(slices.Clip(s.vacated), user.Account)
	}
	return s
}

// Effects lists what the roster owes, which is nothing.
func (Rules) Effects(State) []entity.Effect { return nil }
