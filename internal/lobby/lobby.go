// Package lobby answers the hosts that cannot log in as a node: those that have
// yet to join, and those that want to know why they are refused.
package lobby

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/keys"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/view"
	"github.com/cellactor/cellactor/internal/wire"
)

// answerWithin is less than a visitor's stay.
const answerWithin = 5 * time.Second

// A Desk answers for a controller whose actors are running.
type Desk struct {
	System *actors.System
	Store  *view.Store
	Events eventlog.Log
	Secret keys.JoinSecret
	// HasRival reports whether another run of an agent is connected with the key, and alive.
	HasRival func(ctx context.Context, node, key, run string) bool
	Log      *slog.Logger

	// joining keeps two hosts from both spending a token on one name.
	joining sync.Mutex
}

// Answer takes a wire.Question from the holder of a key, and gives a wire.Answer.
func (d *Desk) Answer(key string, body []byte) []byte {
	ctx, cancel := context.WithTimeout(context.Background(), answerWithin)
	defer cancel()
	var answer wire.Answer
	name, err := d.decide(ctx, key, body)
	if refusal, isRefusal := errors.AsType[*commands.Error](err); isRefusal {
		answer.Error = refusal
	} else if err != nil {
		answer.Error = commands.Refuse(commands.Unavailable, "%v", err)
	} else {
		answer.Node, answer.Heartbeat = name, metav1.Duration{Duration: d.Store.Nodes.Get(events.NodeKey(name)).State.Heartbeat}
	}
	answer.Deleted, answer.Displaced = errors.Is(err, errDeleted), errors.Is(err, errDisplaced)
	text, _ := json.Marshal(answer) // It holds only text and numbers.
	return text
}

func (d *Desk) decide(ctx context.Context, key string, body []byte) (name string, err error) {
	var question wire.Question
	switch {
	case json.Unmarshal(body, &question) != nil:
		return "", commands.Refuse(commands.Invalid, "the controller cannot read what this agent asks; use the same version of cellactor on both")
	case question.Ticket == keys.Ticket{}:
		return question.Node, d.standing(ctx, question, key)
	case !d.Secret.Signed(question.Ticket):
		return "", commands.Refuse(commands.Forbidden, "the token is wrong: this controller has not signed it; cellactor token makes another")
	}
	if name, err = d.join(ctx, question, key); err != nil {
		d.Log.Warn("a host could not join", "node", name, "token", question.Ticket.ID, "error", err)
	} else {
		d.Log.Info("a host has joined", "node", name, "token", question.Ticket.ID)
	}
	return name, err
}

func (d *Desk) standing(ctx context.Context, question wire.Question, key string) error {
	err := d.Readmit(ctx, question.Node, key)
	if err != nil || question.Run == "" || !d.HasRival(ctx, question.Node, key, question.Run) {
		return err
	}
	d.Log.Warn("two agents have one key, so a host has been copied; the one that is connected stays the node", "node", question.Node, "refused", wire.Clip(question.Run))
	return errors.Join(commands.Refuse(commands.Conflict, "another agent is running as the node %s", question.Node), errDisplaced)
}

// Readmit says why a key may not speak for a host, if so.
func (d *Desk) Readmit(ctx context.Context, name, key string) error {
	// A stranger's word starts no actor, and is put in no log line.
	if !d.Store.Nodes.Get(events.NodeKey(name)).State.Exists() {
		return commands.Refuse(commands.NotFound, "the log has no such node")
	}
	return asDeleted(d.ask(ctx, name, protocol.Readmit{Node: name, Key: key}, false))
}

var (
	errDeleted   = errors.New("the key's node was deleted")
	errDisplaced = errors.New("another agent has the key")
)

// asDeleted reads a node's answer. That is the one reason for which it forbids a host.
func asDeleted(err error) error {
	if commands.CodeOf(err) == commands.Forbidden {
		return errors.Join(err, errDeleted)
	}
	return err
}

func (d *Desk) ask(ctx context.Context, name string, message reactor.Message, dryRun bool) error {
	_, err := d.System.Ask(ctx, message, reactor.Origin{By: protocol.Agent(name).String(), Cause: "agent:" + name, DryRun: dryRun})()
	return err
}
