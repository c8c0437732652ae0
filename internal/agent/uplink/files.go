package uplink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

const (
	// A request that times out gets twice as long at its next try, so that even a slow link carries it in the end.
	firstFilesTimeout = 15 * time.Second
	lastFilesTimeout  = 8 * time.Minute
)

// refusedAtMost keeps a store that is broken for good from holding a finished pod's cell. Silence is waited out.
const refusedAtMost = 10 * time.Minute

// Files implements workload.Observer.
func (u *Uplink) Files(ctx context.Context, claim events.Claim, request files.Request) (files.Response, error) {
	return u.requestFiles(ctx, claim, request, refusedAtMost)
}

func (u *Uplink) requestFiles(
	ctx context.Context, claim events.Claim, request files.Request, patience time.Duration,
) (files.Response, error) {
	for try, timeout := 1, firstFilesTimeout; ; try++ {
		done, err := u.transfers.Admit(ctx, request)
		if err != nil {
			return files.Response{}, err
		}
		var response files.Response
		began := time.Now()
		once, cancel := context.WithTimeout(ctx, timeout)
		err = u.whileConnected(once, func(ctx context.Context) (err error) {
			response, err = agentrpc.RequestFiles(ctx, u.conn, claim, request)
			return err
		})
		if once.Err() != nil {
			timeout = min(2*timeout, lastFilesTimeout)
		}
		cancel()
		done(err == nil)
		if commands.CodeOf(err) != commands.Unavailable {
			return response, err
		}
		pause := backoff.Quick.Delay(try, claim.Node)
		if !errors.Is(err, agentrpc.ErrNoAnswer) {
			if patience <= 0 {
				return files.Response{}, fmt.Errorf("%w: %s", workload.ErrStoreFails, err.Error()) // The code would invite another try.
			}
			patience -= time.Since(began) + pause
		}
		if !backoff.Sleep(ctx, pause) {
			return files.Response{}, ctx.Err()
		}
	}
}
