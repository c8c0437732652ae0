package enrolment

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cellactor/cellactor/actors/cluster"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/token"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

// join spends the token only on a name that can be had. Each step is safe to repeat
// with the same key, so a crash on either side loses nothing.
func (s *Service) join(ctx context.Context, request agentrpc.JoinRequest, key string) (string, error) {
	s.joining.Lock()
	defer s.joining.Unlock()
	name, err := s.nameFor(ctx, request, key)
	if err != nil {
		return "", err
	}
	log, err := entity.Recall(ctx, s.Events, cluster.Rules{}, events.ClusterKey, nil)
	if err != nil {
		return "", err
	}
	use := protocol.UseToken{ID: request.SignedID.ID, Node: name, Key: key, RestoredSeq: log.State.RestoredSeq}
	for _, dryRun := range []bool{true, false} {
		if err := s.ask(ctx, name, use, dryRun); err != nil {
			return name, err
		}
		if err := s.ask(ctx, name, protocol.Join{Machine: protocol.Host(name), Key: key}, dryRun); err != nil {
			return name, asDeleted(err)
		}
	}
	return name, nil
}

func (s *Service) nameFor(ctx context.Context, request agentrpc.JoinRequest, key string) (string, error) {
	fold, err := entity.Recall(ctx, s.Events, token.Rules{}, events.TokenKey(request.SignedID.ID), nil)
	if err != nil {
		return "", err
	}
	issued := fold.State
	// An agent that died before it heard the answer comes back to the name that it got.
	earlier := s.findHost(func(n node.State) bool { return n.Key == key })
	if earlier != "" && request.Node != "" && request.Node != earlier {
		return "", commands.Refuse(commands.Conflict, "this host has joined as %s already; leave --name out", earlier)
	}
	if issued.Used != nil && issued.Used.Key == key {
		earlier = cmp.Or(earlier, issued.Used.Node)
	}
	expected := s.findHost(func(n node.State) bool {
		return n.Key == "" && n.Declared.Address != "" && slices.Contains(request.Addresses, n.Declared.Address)
	})
	name := cmp.Or(request.Node, earlier, cmp.Or(issued.Issued, &events.TokenIssued{}).Node, expected, strings.ToLower(request.Hostname))
	if err := agentrpc.CheckHostName(name); err != nil {
		return "", commands.Refuse(commands.Invalid, "%v; choose one with --name", err)
	}
	return name, nil
}

// findHost gives the first by name, or "".
func (s *Service) findHost(matches func(node.State) bool) string {
	found := s.Store.Nodes.Select(func(fold entity.Fold[node.State]) bool {
		return fold.State.Machine.IsHost() && !fold.State.Terminated && matches(fold.State)
	})
	if len(found) == 0 {
		return ""
	}
	return found[0].Key.Name
}
