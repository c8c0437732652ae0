package guest

import (
	"context"
	"path/filepath"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/salvage"
	"github.com/cellactor/cellactor/internal/agent/shim"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/provider/ec2/boot"
)

const (
	// holdResultFor is how long a cell stays up for a result that it cannot keep in any other way.
	holdResultFor = 24 * time.Hour
	// spotKeepsAfter is well within a notice, since a spot machine may be taken back at any time.
	spotKeepsAfter = 30 * time.Second
	// Any other cell lets its pod save files to the journal after so many unanswered heartbeats, but not for a mere hiccup.
	keepsAfterBeats, keepsAfterAtLeast = 3, 10 * time.Second
)

func openKeeper(o shim.Options, settings boot.Settings, self instance) (*salvage.Keeper, error) {
	options := salvage.Options{
		Dir: o.Dir, KeepsDisk: !self.isSpot, Log: o.Log,
		After:   min(settings.AloneFor.Duration, max(keepsAfterBeats*settings.Heartbeat.Duration, keepsAfterAtLeast)),
		HoldFor: max(holdResultFor, settings.AloneFor.Duration),
		Notice: func() string {
			ledger, _ := agent.File(filepath.Join(o.Dir, uplink.LedgerFile)).Load() // No pod is stopped for a notice that the ledger lacks.
			return ledger.Notice
		},
	}
	if self.isSpot {
		options.After = min(settings.AloneFor.Duration, spotKeepsAfter)
	}
	return salvage.Open(options)
}

// A keptRuntime also has the pod of which only the journal is left.
type keptRuntime struct {
	*shim.Client
	keeper *salvage.Keeper
}

// Has implements workload.Runtime.
func (r keptRuntime) Has(claim events.Claim) bool { return r.keeper.Has(claim) || r.Client.Has(claim) }

// Remove implements workload.Runtime.
func (r keptRuntime) Remove(ctx context.Context, claim events.Claim) error {
	if err := r.Client.Remove(ctx, claim); err != nil {
		return err
	}
	return r.keeper.Remove(ctx, claim)
}

func (r keptRuntime) mustStayUp(alone time.Duration) (bool, error) {
	busy, err := r.Busy()
	if err != nil {
		return false, err
	}
	return r.keeper.Holds(alone, busy) || busy, nil
}
