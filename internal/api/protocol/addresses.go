// Package protocol is what the actors say to each other, so that none has to
// import another. An entity answers with entity.Accepted or a refusal; any other
// answer is named with its message.
package protocol

import (
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// The actors that keep their state in memory.
var (
	Dispenser   = reactor.Address{Kind: "dispenser"}
	Healthcheck = reactor.Address{Kind: "healthcheck"}
	Inventory   = reactor.Address{Kind: "inventory"}
	Registrar   = reactor.Address{Kind: "registrar"}
	Daemons     = reactor.Address{Kind: "daemons"}
	Deleter     = reactor.Address{Kind: "deleter"}
	Restorer    = reactor.Address{Kind: "restorer"}
)

// Provider is where machines come from.
var Provider = reactor.Address{Kind: "provider"}

// KindAgent is the kind of every agent's address.
const KindAgent events.Kind = "agent"

// Agent is the address of a node's agent.
func Agent(node string) reactor.Address { return reactor.Address{Kind: KindAgent, Name: node} }

// PodOf is the address of the pod that makes a claim.
func PodOf(claim events.Claim) reactor.Address { return events.PodKey(claim.Namespace, claim.Pod) }
