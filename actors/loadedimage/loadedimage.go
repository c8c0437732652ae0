// Package loadedimage holds the rules of a tag whose image is in the file store.
package loadedimage

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/distribution/reference"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Kind describes loaded images.
var Kind = kind.Of[State]{Info: kind.Info{Name: events.KindImage, Aliases: []string{"images"}, Evicted: true}, Rules: Rules{}}

// Complete spells a name out as a node does: "app" is docker.io/library/app:latest.
func Complete(name string) (string, error) {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return "", commands.RefuseField("name", "is not the name of an image: %v", err)
	}
	return named.String(), nil
}

// Key takes a complete name. It is a hash, since such a name does not fit into a subject.
func Key(complete string) events.Key {
	sum := sha256.Sum256([]byte(complete))
	return events.Key{Kind: events.KindImage, Name: hex.EncodeToString(sum[:16])}
}

// Rules are the pure functions of a tag.
type Rules struct{}

// State is the fold of a tag's commits.
type State struct {
	UID      string
	Image    events.LoadedImage
	LoadedBy string
	LoadedAt time.Time
}

// Exists reports whether the tag has an image.
func (s State) Exists() bool { return s.Image.Name != "" }

// Load gives a tag an image. The UID is for a tag that is new.
type Load struct {
	UID   string
	Image events.LoadedImage
}

// Remove ends the tag with a complete name.
type Remove struct{ Name string }

// To implements reactor.Message.
func (m Load) To() reactor.Address { return Key(m.Image.Name) }

// To implements reactor.Message.
func (m Remove) To() reactor.Address { return Key(m.Name) }

// Decide gives the events that a command leads to, or a refusal.
func (Rules) Decide(s State, command reactor.Message, _ time.Time) (entity.Decision, error) {
	decision := entity.Decision{UID: s.UID}
	switch c := command.(type) {
	case Load:
		if !s.Exists() {
			decision.UID = c.UID
		}
		if !slices.Equal(s.Image.Variants, c.Image.Variants) {
			decision.Events = events.List{events.ImageLoaded{Image: c.Image}}
		}
	case Remove:
		if !s.Exists() {
			return decision, commands.Refuse(commands.NotFound, "no image %q has been loaded", c.Name)
		}
		decision.Events = events.List{events.ImageRemoved{Name: c.Name}}
	default:
		return decision, fmt.Errorf("%s does not take %T", command.To(), command)
	}
	return decision, nil
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch e := event.(type) {
	case events.ImageLoaded:
		return State{UID: in.UID, Image: e.Image, LoadedBy: in.By, LoadedAt: in.Time}
	case events.ImageRemoved, events.Archived:
		return State{}
	}
	return s
}

// Effects lists what is owed, which is nothing.
func (Rules) Effects(State) []entity.Effect { return nil }

// Tombstone implements entity.Closable.
func (Rules) Tombstone(s State) (events.Archived, bool) { return events.Archived{}, !s.Exists() }
