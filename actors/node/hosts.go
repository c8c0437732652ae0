package node

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/shell"
)

// How a host becomes a node.

// enlist gives the events that make a host of this name, if it is not one now.
func (r Rules) enlist(s State, name string) (events.List, error) {
	switch {
	case s.Exists() && !s.Machine.IsHost():
		return nil, commands.Refuse(commands.Conflict, "%s is the name of a cell; give the host another", name)
	case s.Exists() && !s.Terminated:
		return nil, nil
	case len(s.Holders()) > 0:
		return nil, commands.Refuse(commands.Unavailable, "the pods of the deleted node %s are still leaving it; try again", name)
	}
	return events.List{events.NodeRegistered{Machine: protocol.Host(name), Heartbeat: metav1.Duration{Duration: r.Heartbeat}}}, nil
}

func (r Rules) joinAsHost(s State, c protocol.Join) (shell.Decision, error) {
	facts, err := r.enlist(s, c.Machine.ID)
	switch live := len(facts) == 0; {
	case err != nil || live && s.Key == c.Key:
		return shell.Decision{}, err
	case live && s.Key != "":
		return shell.Decision{}, commands.Refuse(commands.Conflict, "node %s has joined with another key; delete the node first, or give this host another name", c.Machine.ID)
	case slices.Contains(s.usedKeys, c.Key):
		return shell.Decision{}, commands.Refuse(commands.Forbidden, "node %s was deleted, so its key is of no use any more", c.Machine.ID)
	}
	return shell.Record(append(facts, events.NodeJoined{Key: c.Key})...), nil
}

func (s State) readmit(c protocol.Readmit) error {
	switch {
	case !s.Machine.IsHost() || !slices.Contains(s.usedKeys, c.Key):
		return commands.Refuse(commands.NotFound, "no node %s has joined with this key", c.Node)
	case s.Terminated || s.Key != c.Key:
		return commands.Refuse(commands.Forbidden, "node %s has been deleted", c.Node)
	}
	return nil
}

func (r Rules) declare(s State, c protocol.Declare, now time.Time) (shell.Decision, error) {
	facts, err := r.enlist(s, c.Node)
	last := s.Declared
	if len(facts) > 0 {
		last = events.NodeDeclared{}
	}
	c.Taints = stamped(c.Taints, last.Taints, now)
	switch {
	case err != nil || equality.Semantic.DeepEqual(last, c.NodeDeclared):
		return shell.Decision{}, err
	case last.Source != "" && c.Source != events.FromConfiguration && (last.Source != c.Source || last.Instance != c.Instance):
		return shell.Decision{}, commands.Refuse(commands.Conflict, "node %s comes from the %s", c.Node, last.Source)
	}
	return shell.Record(append(facts, c.NodeDeclared)...), nil
}

func (s State) withdraw(c protocol.Withdraw) shell.Decision {
	if !s.Machine.IsHost() || s.Terminated || s.Declared.Source != c.Source {
		return shell.Decision{}
	}
	return shell.Record(events.NodeDeclared{})
}
