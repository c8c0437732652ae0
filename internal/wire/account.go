package wire

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/protocol"
)

// An account goes into one commit, and its epochs must be exact as JSON numbers.
const (
	maxAccountSlots = 2 * protocol.MaxSlots
	maxSlotText     = 1 << 10
	maxEpoch        = 1 << 52
)

// RequestAccount is Request for a protocol.AskAccount.
func RequestAccount(ctx context.Context, conn *nats.Conn, node string) (protocol.Account, error) {
	r, err := request(ctx, conn, node, ToAgent, protocol.AskAccount{Node: node})
	if err != nil {
		return nil, err
	}
	for name, slot := range r.Account {
		c := slot.Claim
		ownClaim := c == events.Claim{} || c.Node == node && c.Slot == name && c.Epoch <= slot.Floor
		if len(r.Account) > maxAccountSlots || slot.Floor > maxEpoch || !ownClaim || len(name+c.Namespace+c.Pod+c.UID) > maxSlotText {
			return nil, fault.New(fault.Cell, "the agent's account of its slots makes no sense")
		}
	}
	return r.Account, nil
}
