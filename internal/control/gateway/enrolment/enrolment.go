// Package enrolment decides which key may speak for which node. It also answers the hosts that
// cannot log in: those that have yet to join, and those that want to know why they are refused.
package enrolment

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/natsserver"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/provider"
)

// answerWithin is less than an enrolment connection lasts.
const answerWithin = 5 * time.Second

// A Service answers for a controller whose actors are running.
type Service struct {
	System   *actors.System
	Store    *readmodel.Store
	Events   eventlog.Log
	Secret   keys.JoinSecret
	Registry *registry.Registry
	Provider provider.Provider
	Bus      *natsserver.Bus
	Conn     *nats.Conn
	// CA is the DER of the authority that join tokens name.
	CA []byte
	// PublicURL is the configured one, and Servers the NATS cluster's. Either may be empty.
	PublicURL, Servers string
	Log                *slog.Logger

	// joining keeps two hosts from both spending a token on one name.
	joining sync.Mutex
}

// Answer takes a agentrpc.JoinRequest from the holder of a key, and gives a agentrpc.Answer.
func (s *Service) Answer(key string, body []byte) []byte {
	ctx, cancel := context.WithTimeout(context.Background(), answerWithin)
	defer cancel()
	var answer agentrpc.Answer
	name, err := s.decide(ctx, key, body)
	if refusal, isRefusal := errors.AsType[*commands.Error](err); isRefusal {
		answer.Error = refusal
	} else if err != nil {
		answer.Error = commands.Refuse(commands.Unavailable, "%v", err)
	} else {
		answer.Node, answer.Heartbeat = name, metav1.Duration{Duration: s.Store.Nodes.Get(events.NodeKey(name)).State.Heartbeat}
	}
	answer.Deleted, answer.Displaced = errors.Is(err, errDeleted), errors.Is(err, errDisplaced)
	text, _ := json.Marshal(answer) // It holds only text and numbers.
	return text
}

func (s *Service) decide(ctx context.Context, key string, body []byte) (name string, err error) {
	var request agentrpc.JoinRequest
	switch {
	case json.Unmarshal(body, &request) != nil:
		return "", commands.Refuse(commands.Invalid, "the controller cannot read what this agent asks; use the same version of cellactor on both")
	case request.SignedID == keys.SignedID{}:
		return request.Node, s.standing(ctx, request, key)
	case !s.Secret.Signed(request.SignedID):
		return "", commands.Refuse(commands.Forbidden, "the token is wrong: this controller has not signed it; cellactor token makes another")
	}
	if name, err = s.join(ctx, request, key); err != nil {
		s.Log.Warn("a host could not join", "node", name, "token", request.SignedID.ID, "error", err)
	} else {
		s.Log.Info("a host has joined", "node", name, "token", request.SignedID.ID)
	}
	return name, err
}

func (s *Service) standing(ctx context.Context, request agentrpc.JoinRequest, key string) error {
	err := s.Readmit(ctx, request.Node, key)
	if err != nil || request.Run == "" || !s.Bus.HasRival(ctx, s.Conn, request.Node, key, request.Run) {
		return err
	}
	s.Log.Warn("two agents have one key, so a host has been copied; the one that is connected stays the node",
		"node", request.Node, "refused", agentrpc.Clip(request.Run))
	return errors.Join(commands.Refuse(commands.Conflict, "another agent is running as the node %s", request.Node), errDisplaced)
}

// Readmit says why a key may not speak for a host, if so.
func (s *Service) Readmit(ctx context.Context, name, key string) error {
	// An unknown name, which anybody can send, starts no actor and is put in no log line.
	if !s.Store.Nodes.Get(events.NodeKey(name)).State.Exists() {
		return commands.Refuse(commands.NotFound, "the log has no such node")
	}
	return asDeleted(s.ask(ctx, name, protocol.Readmit{Node: name, Key: key}, false))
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

func (s *Service) ask(ctx context.Context, name string, message reactor.Message, dryRun bool) error {
	_, err := s.System.Ask(ctx, message, reactor.Origin{By: protocol.Agent(name).String(), Cause: "agent:" + name, DryRun: dryRun})()
	return err
}
