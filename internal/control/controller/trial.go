package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

// AwaitCell gives the first cell to become ready, or says why one did not. A
// shortage is sat out, since the next order goes elsewhere.
func (c *Controller) AwaitCell(ctx context.Context) (events.Machine, error) {
	began := c.shutdown.ServingSince // The cell may be there before this call.
	// The cell's own deadline says more, and comes first.
	ctx, cancel := context.WithTimeout(ctx, c.Config.Deadlines.Boot.Duration+time.Minute)
	defer cancel()
	for {
		for _, fold := range c.store.Nodes.Select(func(fold entity.Fold[node.State]) bool { return fold.Time.After(began) }) {
			switch s := fold.State; {
			case s.Ending != nil && s.RegisteredAt.After(began):
				return s.Machine, fmt.Errorf("%s did not join: %s", s.Machine.ID, s.Ending.Message)
			case s.Ending != nil:
			case s.Readiness.Ready == corev1.ConditionFalse:
				return s.Machine, fmt.Errorf("%s joined, and is unwell: %s", s.Machine.ID, s.Readiness.Message)
			case s.Readiness.Ready == corev1.ConditionTrue:
				return s.Machine, nil
			}
		}
		trouble := c.observer.troubledLaunch.Load()
		if trouble != nil && (trouble.Class == fault.Permanent || trouble.Class == fault.OverQuota || ctx.Err() != nil) {
			return events.Machine{}, errors.New(trouble.Trouble)
		}
		if ctx.Err() != nil {
			return events.Machine{}, fmt.Errorf("no cell has joined: %w", ctx.Err())
		}
		time.Sleep(50 * time.Millisecond)
	}
}
