package protocol

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Host gives the machine of the host with that name.
func Host(name string) events.Machine { return events.Machine{ID: name, Provider: events.HostProvider} }

// Declare registers a host, or replaces its declaration. It is refused with Conflict if the name is a cell's, or
// if another source has declared the host. Only the configuration overrides another source.
type Declare struct {
	Node string
	events.NodeDeclared
}

// Declaration is the Declare of a host that has been checked, and has its name.
func Declaration(host commands.Host, source events.Source) Declare {
	return Declare{host.Name, events.NodeDeclared{
		Source: source, Address: host.Address, Labels: host.Labels, Taints: host.Taints, Capacity: host.Capacity,
	}}
}

// Withdraw empties a host's declaration, if that is still the source's.
type Withdraw struct {
	Node   string
	Source events.Source
}

// Readmit is accepted if the key is that of a host that has joined, and has not
// been removed since.
type Readmit struct{ Node, Key string }

// Label sets a node's labels, and removes those whose value is nil.
type Label struct {
	Node   string
	Labels map[string]*string
	// Overwrite allows a label to change its value.
	Overwrite bool
}

// Taint removes a node's taints by key and, if that is set, effect, and then adds others.
type Taint struct {
	Node        string
	Add, Remove []corev1.Taint
	Overwrite   bool
}

// Cordon keeps workloads off a node. It never lessens a drain that is under way.
type Cordon struct {
	Node string
	events.NodeCordoned
}

// Uncordon undoes Cordon.
type Uncordon struct{ Node string }

// DeleteNode ends a cell, or removes a host. Instance, if set, must be the one that
// the host was discovered as.
type DeleteNode struct{ Node, Instance, Message string }

// Discover is answered with the []provider.Instance that are no cells.
type Discover struct{}

// IssueToken records a join token.
type IssueToken struct {
	ID  string
	TTL time.Duration
	// Node, if set, is the only name that it is good for.
	Node string
}

// UseToken spends a token. A repeat for the same node and key succeeds.
type UseToken struct {
	ID, Node, Key string
	// RestoredSeq is the last restore's place in the log, or 0. It voids the unused tokens before it.
	RestoredSeq uint64
}

func (m Declare) To() reactor.Address    { return events.NodeKey(m.Node) }
func (m Withdraw) To() reactor.Address   { return events.NodeKey(m.Node) }
func (m Readmit) To() reactor.Address    { return events.NodeKey(m.Node) }
func (m Label) To() reactor.Address      { return events.NodeKey(m.Node) }
func (m Taint) To() reactor.Address      { return events.NodeKey(m.Node) }
func (m Cordon) To() reactor.Address     { return events.NodeKey(m.Node) }
func (m Uncordon) To() reactor.Address   { return events.NodeKey(m.Node) }
func (m DeleteNode) To() reactor.Address { return events.NodeKey(m.Node) }
func (Discover) To() reactor.Address     { return Provider }
func (m IssueToken) To() reactor.Address { return events.TokenKey(m.ID) }
func (m UseToken) To() reactor.Address   { return events.TokenKey(m.ID) }
