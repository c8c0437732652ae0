package keeper

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/cell/filelock"
	"github.com/cellactor/cellactor/internal/output"
	"github.com/cellactor/cellactor/internal/podspec"
	"github.com/cellactor/cellactor/internal/workload"
)

// Dismiss stops the pods of each wave in turn, each with its grace period. It then
// ends the keeper, which leaves nothing of any pod. Serve must not be running.
func (c *Client) Dismiss(ctx context.Context, waves ...map[events.Claim]time.Duration) error {
	if err := c.stopInTurn(ctx, waves); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*startTimeout)
	defer cancel()
	// The keeper may hang up before it answers. It holds its lock until it has cleared up.
	asked := c.do(ctx, call{Op: opRetire})
	unlock, err := filelock.Lock(ctx, c.home.file(keeperEnd+".lock"))
	if err != nil {
		return fmt.Errorf("the keeper has not ended (%v): %w", asked, err) //nolint:errorlint // It may be nil.
	}
	unlock()
	return nil
}

func (c *Client) stopInTurn(ctx context.Context, waves []map[events.Claim]time.Duration) error {
	serving, stop := context.WithCancel(ctx)
	watcher, served := &mourner{}, make(chan error, 1)
	go func() { served <- c.Serve(serving, watcher) }()
	for _, wave := range waves {
		began := time.Now()
		for claim, grace := range wave {
			c.Stop(claim, grace)
		}
		for claim, grace := range wave {
			for c.Has(claim) && !watcher.sawEnd(claim) && time.Since(began) < grace {
				if !backoff.Sleep(ctx, retryAfter) {
					break
				}
			}
		}
	}
	if stop(); ctx.Err() != nil {
		<-served
		return ctx.Err()
	}
	return <-served
}

// A mourner observes pods that have no controller any more, and notes only their ends.
type mourner struct{ ended sync.Map }

func (m *mourner) sawEnd(claim events.Claim) bool {
	_, ended := m.ended.Load(claim)
	return ended
}

func (m *mourner) Status(claim events.Claim, status corev1.PodStatus) {
	if podspec.IsFinal(status.Phase) {
		m.ended.Store(claim, true)
	}
}

func (*mourner) Output(context.Context, events.Claim, output.Chunk) error { return nil }

func (*mourner) Values(ctx context.Context, _ events.Claim, _ events.Key, _ uint64) (workload.Values, error) {
	<-ctx.Done()
	return workload.Values{}, ctx.Err()
}
