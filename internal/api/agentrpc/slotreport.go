package agentrpc

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

// A slot report must fit one commit, and its epochs must be exact as JSON numbers.
const (
	maxReportedSlots = 2 * protocol.MaxSlots
	maxSlotText      = 1 << 10
	maxEpoch         = 1 << 52
)

// RequestSlotReport is Request for a protocol.AskSlotReport.
func RequestSlotReport(ctx context.Context, conn *nats.Conn, node string) (protocol.SlotReport, error) {
	r, err := request(ctx, conn, node, ToAgent, protocol.AskSlotReport{Node: node})
	if err != nil {
		return nil, err
	}
	for name, slot := range r.SlotReport {
		c := slot.Claim
		ownClaim := c == events.Claim{} || c.Node == node && c.Slot == name && c.Epoch <= slot.MinEpoch
		if len(r.SlotReport) > maxReportedSlots || slot.MinEpoch > maxEpoch || !ownClaim || len(name+c.Namespace+c.Pod+c.UID) > maxSlotText {
			return nil, fault.New(fault.Cell, "the agent's report of its slots makes no sense")
		}
	}
	return r.SlotReport, nil
}
