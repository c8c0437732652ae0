package controller

import (
	"context"

	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/provider"
)

// callProvider saves what a machine has left before the actors hear that it is gone.
func (c *Controller) callProvider(ctx context.Context, message reactor.Message) (reactor.Result, error) {
	switch m := message.(type) {
	case protocol.ProbeMachine:
		fate, err := c.cells.Provider.Probe(ctx, m.ID)
		// A machine that is only cut off, or that the provider has forgotten, may have left a result too.
		if c.deposits.Collect(ctx, m.ID) {
			return provider.Fate{Unsure: true, Collecting: true}, nil
		}
		return fate, err
	case protocol.TerminateMachine:
		return nil, c.terminate(ctx, m)
	}
	return protocol.ServeProvider(ctx, c.cells.Provider, message)
}

func (c *Controller) terminate(ctx context.Context, end protocol.TerminateMachine) error {
	if err := c.awaitRelease(ctx); err != nil {
		return err
	}
	if end.SaveLog && c.disk.PressedFor() == 0 {
		if err := c.agents.SaveLog(ctx, c.output, c.cells.Provider, end.Machine.ID); err != nil {
			c.Log.Warn("cannot save the log of a lost cell", "node", end.Machine.ID, "error", err)
		}
	}
	_, err := protocol.ServeProvider(ctx, c.cells.Provider, end)
	if err == nil {
		c.deposits.Discard(ctx, end.Machine)
	}
	return err
}
