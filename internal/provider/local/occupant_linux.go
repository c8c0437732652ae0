package local

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

// Occupant implements provider.Inspector, from the ledger of the cell's agent.
// A cell whose ledger cannot be read counts as occupied.
func (p *Provider) Occupant(_ context.Context, id string) (string, error) {
	ledger, err := agent.File(filepath.Join(p.cellDir(id), uplink.LedgerFile)).Load()
	if err != nil {
		// Asking again would not mend the ledger, and a down would wait for the answer for ever.
		return fmt.Sprintf("<unknown: %v>", err), nil
	}
	slot := ledger.Slots[protocol.WorkloadSlot]
	if !slot.Started {
		return "", nil
	}
	return slot.Claim.Namespace + "/" + slot.Claim.Pod, nil
}
