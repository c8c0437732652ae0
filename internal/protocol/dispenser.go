package protocol

import (
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/reactor"
)

// AskForSlot is answered with an Offer, or with an events.PodWaiting when the
// reason to wait is another than the pod has recorded. Until then it is held.
type AskForSlot struct {
	Pod     events.Key
	UID     string
	Attempt int
}

// ReasonWaitingForCell is why a pod waits when nothing is wrong.
const ReasonWaitingForCell = "WaitingForCell"

// An Offer is advice; the node decides.
type Offer struct {
	Node, Slot string
	Epoch      uint64
}

// Drain makes the dispenser give up its warm pools, and keep no idle cell.
type Drain struct{}

func (AskForSlot) To() reactor.Address { return Dispenser }
func (Drain) To() reactor.Address      { return Dispenser }
