// Package fileset holds the rules of an upload or a cache, each of which is a name for one tree in the file store.
package fileset

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Rules are the pure functions of an upload or a cache.
type Rules struct{}

// State is the fold of one name's commits.
type State struct {
	UID string
	// Tree is zero while nothing has the name.
	Tree       events.Tree
	Automatic  bool
	Generation int
	// Pod made a cache's generation. Order outlasts the generation, so that a late offer cannot bring it back.
	Pod   string
	Order uint64

	CreatedAt, StoredAt, UsedAt time.Time
	// Removed is why the last tree has gone, until there is another.
	Removed events.Removal
}

// Exists reports whether the name has a tree.
func (s State) Exists() bool { return s.Tree.Digest != "" }

// Store creates or replaces an upload. The UID is for one that is new.
type Store struct {
	Key events.Key
	UID string
	events.UploadStored
}

// Use records a use, unless one has been recorded after Since.
type Use struct {
	Key   events.Key
	Since time.Time
}

// Delete is a user's. The UID, if set, must match.
type Delete struct {
	Key events.Key
	UID string
}

// Drop is the collector's. It is refused if there has been a use after UsedAt.
type Drop struct {
	Key    events.Key
	Reason events.Removal
	UsedAt time.Time
}

// To implements reactor.Message.
func (m Store) To() reactor.Address { return m.Key }

// To implements reactor.Message.
func (m Use) To() reactor.Address { return m.Key }

// To implements reactor.Message.
func (m Delete) To() reactor.Address { return m.Key }

// To implements reactor.Message.
func (m Drop) To() reactor.Address { return m.Key }

// Decide gives the events that a command leads to, or a refusal.
func (Rules) Decide(s State, command reactor.Message, _ time.Time) (entity.Decision, error) {
	decision, key := entity.Decision{UID: s.UID}, command.To()
	switch c := command.(type) {
	case Store:
		decision.Events = events.List{c.UploadStored}
		if !s.Exists() {
			decision.UID = c.UID
		} else if s.Tree == c.Tree {
			decision.Events = events.List{events.FilesUsed{}}
		}
	case protocol.PublishCache:
		if c.Order > s.Order {
			decision.Events = events.List{events.CachePublished{Tree: c.Tree, Pod: c.Pod, Order: c.Order}}
			if !s.Exists() {
				decision.UID = fmt.Sprint("cache-", c.Order)
			}
		}
	case Use:
		if s.Exists() && !s.UsedAt.After(c.Since) {
			decision.Events = events.List{events.FilesUsed{}}
		}
	case Delete:
		if !s.Exists() {
			return decision, commands.Refuse(commands.NotFound, "%s %q not found", key.Kind, key.Name)
		}
		if c.UID != "" && c.UID != s.UID {
			return decision, commands.Refuse(commands.Conflict, "%s %q has the UID %s, not %s", key.Kind, key.Name, s.UID, c.UID)
		}
		decision.Events = events.List{events.FilesRemoved{Reason: events.RemovedByUser}}
	case Drop:
		if !s.Exists() || s.UsedAt.After(c.UsedAt) {
			return decision, commands.Refuse(commands.Conflict, "%s has been used or removed meanwhile", key)
		}
		decision.Events = events.List{events.FilesRemoved{Reason: c.Reason}}
	default:
		return decision, fmt.Errorf("%s does not take %T", key, command)
	}
	return decision, nil
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch e := event.(type) {
	case events.UploadStored:
		s = s.with(e.Tree, in)
		s.Automatic = e.Automatic
	case events.CachePublished:
		s = s.with(e.Tree, in)
		s.Pod, s.Order = e.Pod, e.Order
	case events.FilesUsed:
		s.UsedAt = in.Time
	case events.FilesRemoved:
		return State{Order: s.Order, Removed: e.Reason}
	case events.Archived:
		return State{Order: e.Below}
	}
	return s
}

func (s State) with(tree events.Tree, in events.Commit) State {
	if !s.Exists() {
		s = State{UID: in.UID, CreatedAt: in.Time}
	}
	s.Tree, s.StoredAt, s.UsedAt = tree, in.Time, in.Time
	s.Generation++
	return s
}

// Effects lists what is owed, which is nothing. Only the collector knows what pods need, so expiry is its job.
func (Rules) Effects(State) []entity.Effect { return nil }

// Tombstone implements entity.Closable.
func (Rules) Tombstone(s State) (events.Archived, bool) {
	return events.Archived{Below: s.Order}, !s.Exists()
}
