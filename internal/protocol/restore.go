package protocol

import (
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/reactor"
)

// Survey is answered with the []commands.Difference between a restored log and the world.
type Survey struct{}

// Resume settles those differences, ends the pause, and is answered with them.
type Resume struct{}

// Receive is a Join, or with no Key a Register, for a machine that a restored log may not know.
type Receive struct{ Join }

// Unenlisted tells of a host that logs in, and that the log does not know.
type Unenlisted struct{ Node string }

// AskAccount is answered with an Account. The agent also repeats its last reports,
// which the history that was lost may have swallowed.
type AskAccount struct {
	Node string `json:"node"`
}

// An Account is an agent's ledger, by the slots' names.
type Account map[string]SlotAccount

// A SlotAccount is the agent's side of one slot.
type SlotAccount struct {
	Floor uint64 `json:"floor"`
	// Claim is zero if the slot has been scrubbed since its last.
	Claim events.Claim `json:"claim,omitzero"`
	// Has says that the claim's pod was started, and is still there.
	Has bool `json:"has,omitempty"`
}

// Has reports whether the agent accounts for a claim.
func (a Account) Has(claim events.Claim) bool {
	return a[claim.Slot].Has && a[claim.Slot].Claim == claim
}

// Doubt has a node ask its agent for an Account before it grants another slot.
type Doubt struct{ Node string }

// SetAside makes a machine a node that is left alone, if it has never been one.
type SetAside struct{ Machine events.Machine }

// Abandon closes a launch without another try.
type Abandon struct{ Launch string }

// Reconcile tells a pod whether the agent of its latest claim accounts for it.
type Reconcile struct {
	Key       events.Key
	UID       string
	Claim     events.Claim
	Accounted bool
}

func (Survey) To() reactor.Address       { return Restorer }
func (Resume) To() reactor.Address       { return Restorer }
func (Receive) To() reactor.Address      { return Restorer }
func (Unenlisted) To() reactor.Address   { return Restorer }
func (m AskAccount) To() reactor.Address { return Agent(m.Node) }
func (m Doubt) To() reactor.Address      { return events.NodeKey(m.Node) }
func (m SetAside) To() reactor.Address   { return events.NodeKey(m.Machine.ID) }
func (m Abandon) To() reactor.Address    { return events.LaunchKey(m.Launch) }
func (m Reconcile) To() reactor.Address  { return m.Key }
