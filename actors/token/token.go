// Package token holds the rules of a join token. Its use is a commit, so that no
// crash and no second controller can let two hosts in on one.
package token

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Kind describes the entity.
var Kind = kind.Of[State]{Info: kind.Info{Name: events.KindToken, Aliases: []string{"tokens"}}, Rules: Rules{}}

// Rules are the pure functions of a token.
type Rules struct{}

// State is the fold of one token's commits.
type State struct {
	Issued *events.TokenIssued
	Used   *events.TokenUsed

	issuedSeq uint64
}

// Decide gives the events that a command leads to, or a refusal.
func (Rules) Decide(s State, command reactor.Message, now time.Time) (entity.Decision, error) {
	switch c := command.(type) {
	case protocol.IssueToken:
		if s.Issued != nil {
			return entity.Decision{}, nil
		}
		return entity.Record(events.TokenIssued{ExpiresAt: now.Add(c.TTL).UTC(), Node: c.Node}), nil
	case protocol.UseToken:
		return s.use(events.TokenUsed{Node: c.Node, Key: c.Key}, c.RestoredSeq, now)
	}
	return entity.Decision{}, fmt.Errorf("a token does not take %T", command)
}

func (s State) use(use events.TokenUsed, restoredSeq uint64, now time.Time) (entity.Decision, error) {
	var why string
	switch {
	case s.Issued == nil:
		why = "is not one that this controller has made"
	case s.Used != nil && *s.Used == use:
		return entity.Decision{}, nil
	case s.Used != nil:
		why = "has been used already, by the node " + s.Used.Node
	case s.issuedSeq < restoredSeq: // It may have been used in the history that was lost.
		why = "was made before the log was restored, and is void"
	case now.After(s.Issued.ExpiresAt):
		why = "expired at " + s.Issued.ExpiresAt.Format(time.RFC3339)
	case s.Issued.Node != "" && s.Issued.Node != use.Node:
		why = fmt.Sprintf("is for the node %s, not %s", s.Issued.Node, use.Node)
	default:
		return entity.Record(use), nil
	}
	return entity.Decision{}, commands.Refuse(commands.Forbidden, "the token %s; cellactor token makes another", why)
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, in events.Commit) State {
	switch e := event.(type) {
	case events.TokenIssued:
		s.Issued, s.issuedSeq = &e, in.Seq
	case events.TokenUsed:
		s.Used = &e
	}
	return s
}

// Effects lists what a token owes, which is nothing.
func (Rules) Effects(State) []entity.Effect { return nil }
