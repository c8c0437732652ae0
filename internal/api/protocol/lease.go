package protocol

import (
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Leases answers AwaitRenewal.
var Leases = reactor.Address{Kind: "leases"}

// AwaitRenewal is answered at the next renewal of a pod's lease, or when there has been none Within that time.
type AwaitRenewal struct {
	Pod    events.Key
	UID    string
	Within time.Duration
}

// A Renewal answers AwaitRenewal.
type Renewal struct{ Renewed bool }

// To implements reactor.Message.
func (AwaitRenewal) To() reactor.Address { return Leases }

// AnsweredWith implements reactor.Question.
func (AwaitRenewal) AnsweredWith(Renewal) {}
