package lobby

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/token"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/wire"
)

// join spends the token only on a name that can be had. Each step is safe to repeat
// with the same key, so a crash on either side loses nothing.
func (d *Desk) join(ctx context.Context, question wire.Question, key string) (string, error) {
	d.joining.Lock()
	defer d.joining.Unlock()
	name, err := d.nameFor(ctx, question, key)
	if err != nil {
		return "", err
	}
	use := protocol.UseToken{ID: question.Ticket.ID, Node: name, Key: key}
	for _, dryRun := range []bool{true, false} {
		if err := d.ask(ctx, name, use, dryRun); err != nil {
			return name, err
		}
		if err := d.ask(ctx, name, protocol.Join{Machine: protocol.Host(name), Key: key}, dryRun); err != nil {
			return name, asDeleted(err)
		}
	}
	return name, nil
}

func (d *Desk) nameFor(ctx context.Context, question wire.Question, key string) (string, error) {
	ticket, err := d.loadToken(ctx, question.Ticket.ID)
	if err != nil {
		return "", err
	}
	// An agent that died before it heard the answer comes back to the name that it got.
	earlier := d.findHost(func(s node.State) bool { return s.Key == key })
	if earlier != "" && question.Node != "" && question.Node != earlier {
		return "", commands.Refuse(commands.Conflict, "this host has joined as %s already; leave --name out", earlier)
	}
	if ticket.Used != nil && ticket.Used.Key == key {
		earlier = cmp.Or(earlier, ticket.Used.Node)
	}
	expected := d.findHost(func(s node.State) bool {
		return s.Key == "" && s.Declared.Address != "" && slices.Contains(question.Addresses, s.Declared.Address)
	})
	name := cmp.Or(question.Node, earlier, cmp.Or(ticket.Issued, &events.TokenIssued{}).Node, expected, strings.ToLower(question.Hostname))
	if err := wire.CheckHostName(name); err != nil {
		return "", commands.Refuse(commands.Invalid, "%v; choose one with --name", err)
	}
	return name, nil
}

// loadToken reads the log, since no read model keeps tokens.
func (d *Desk) loadToken(ctx context.Context, id string) (token.State, error) {
	fold := shell.Fold[token.State]{Key: events.TokenKey(id)}
	records, err := d.Events.Load(ctx, fold.Key, 0)
	for _, record := range records {
		fold = fold.Apply(token.Rules{}, record)
	}
	return fold.State, err
}

// findHost gives the first by name, or "".
func (d *Desk) findHost(matches func(node.State) bool) string {
	found := d.Store.Nodes.Select(func(fold shell.Fold[node.State]) bool {
		return fold.State.Machine.IsHost() && !fold.State.Terminated && matches(fold.State)
	})
	if len(found) == 0 {
		return ""
	}
	return found[0].Key.Name
}
