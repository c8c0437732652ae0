// Package token holds the rules of a join token. Its use is a commit, so that no
// crash and no second controller can let two hosts in on one.
package token

import (
	"fmt"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// Rules are the pure functions of a token.
type Rules struct{}

// State is the fold of one token's commits.
type State struct {
	Issued *events.TokenIssued
	Used   *events.TokenUsed
}

// Decide gives the events that a command leads to, or a refusal.
func (Rules) Decide(s State, command reactor.Message, now time.Time) (shell.Decision, error) {
	switch c := command.(type) {
	case protocol.IssueToken:
		if s.Issued != nil {
			return shell.Decision{}, nil
		}
		return shell.Record(events.TokenIssued{ExpiresAt: now.Add(c.TTL).UTC(), Node: c.Node}), nil
	case protocol.UseToken:
		return s.use(events.TokenUsed{Node: c.Node, Key: c.Key}, now)
	}
	return shell.Decision{}, fmt.Errorf("a token does not take %T", command)
}

func (s State) use(use events.TokenUsed, now time.Time) (shell.Decision, error) {
	var why string
	switch {
	case s.Issued == nil:
		why = "is not one that this controller has made"
	case s.Used != nil && *s.Used == use:
		return shell.Decision{}, nil
	case s.Used != nil:
		why = "has been used already, by the node " + s.Used.Node
	case now.After(s.Issued.ExpiresAt):
		why = "expired at " + s.Issued.ExpiresAt.Format(time.RFC3339)
	case s.Issued.Node != "" && s.Issued.Node != use.Node:
		why = fmt.Sprintf("is for the node %s, not %s", s.Issued.Node, use.Node)
	default:
		return shell.Record(use), nil
	}
	return shell.Decision{}, commands.Refuse(commands.Forbidden, "the token %s; cellactor token makes another", why)
}

// Evolve gives the state after an event.
func (Rules) Evolve(s State, event events.Event, _ events.Commit) State {
	switch e := event.(type) {
	case events.TokenIssued:
		s.Issued = &e
	case events.TokenUsed:
		s.Used = &e
	}
	return s
}

// Effects lists what a token owes, which is nothing.
func (Rules) Effects(State) []shell.Effect { return nil }
