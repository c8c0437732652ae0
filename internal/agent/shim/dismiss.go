package shim

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/filelock"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// Dismiss stops the pods of each wave in turn, each with its grace period. It then
// ends the shim, which leaves nothing of any pod. Serve must not be running.
func (c *Client) Dismiss(ctx context.Context, waves ...map[events.Claim]time.Duration) error {
	if err := c.stopInTurn(ctx, waves); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*startTimeout)
	defer cancel()
	// The shim may hang up before it answers. It holds its lock until it has cleared up.
	asked := c.do(ctx, call{Op: opRetire})
	unlock, err := filelock.Lock(ctx, c.home.file(shimLock+".lock"))
	if err != nil {
		return fmt.Errorf("the shim has not ended (%v): %w", asked, err) //nolint:errorlint // It may be nil.
	}
	unlock()
	return nil
}

func (c *Client) stopInTurn(ctx context.Context, waves []map[events.Claim]time.Duration) error {
	serving, stop := context.WithCancel(ctx)
	watcher := &endWatcher{}
	served := make(chan error, 1)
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
	stop()
	return cmp.Or(ctx.Err(), <-served)
}

// An endWatcher observes pods that have no controller any more, and notes only their ends.
type endWatcher struct{ ended sync.Map }

func (w *endWatcher) sawEnd(claim events.Claim) bool {
	_, ended := w.ended.Load(claim)
	return ended
}

func (w *endWatcher) Status(claim events.Claim, status workload.Status) {
	if podspec.IsFinal(status.Phase) {
		w.ended.Store(claim, true)
	}
}

func (*endWatcher) Output(context.Context, events.Claim, output.Chunk) error { return nil }

func (*endWatcher) Values(ctx context.Context, _ events.Claim, _ events.Key, _ uint64) (workload.Values, error) {
	<-ctx.Done()
	return workload.Values{}, ctx.Err()
}

func (*endWatcher) Files(context.Context, events.Claim, files.Request) (files.Response, error) {
	return files.Response{}, commands.Refuse(commands.Conflict, "the node is leaving its controller")
}
