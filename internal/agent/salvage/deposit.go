package salvage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/system/durable"
)

// A cell that loses its disk when it powers off deposits its journal in S3, by links that it has asked for in good time.

const (
	// linksFile keeps the links for an agent that restarts while the controller is away.
	linksFile = "deposit.json"
	// renewLinksEvery is short, since a link lapses with the credentials that signed it.
	renewLinksEvery = 10 * time.Minute
	partTimeout     = time.Hour
)

var depositBackoff = backoff.Policy{First: time.Second, Cap: 10 * time.Minute}

func (k *Keeper) linksPath() string { return filepath.Join(k.options.Dir, linksFile) }

func (k *Keeper) renewLinks(ctx context.Context) {
	var claim events.Claim
	knowsClaim := func() bool {
		claim = k.contents.Claim
		return claim != events.Claim{}
	}
	for going := k.await(ctx, knowsClaim) == nil; going; going = backoff.Sleep(ctx, renewLinksEvery) {
		response, err := k.Controller.Files(ctx, claim, files.Request{Op: files.Deposit})
		if err == nil {
			err = durable.WriteJSON(k.linksPath(), response.Links)
		}
		if err != nil && ctx.Err() == nil {
			k.options.Log.Warn("cannot get links for the pod's result", "error", err)
		}
	}
}

func (k *Keeper) deposit(ctx context.Context) {
	var size int64
	isComplete := func() bool {
		size = k.contents.Size
		return k.contents.Complete
	}
	for try := 1; k.await(ctx, isComplete) == nil; try++ {
		err := k.putParts(ctx, k.records(0, size))
		if err == nil {
			k.options.Log.Info("the pod's result is in S3")
			k.change(func() { k.deposited = true })
			return
		}
		k.options.Log.Warn("the pod's result is not in S3, so the cell waits for the controller", "reason", err)
		if !backoff.Sleep(ctx, depositBackoff.Delay(try, k.options.Dir)) {
			return
		}
	}
}

// putParts sends the first part last, so a reader that finds it finds them all.
func (k *Keeper) putParts(ctx context.Context, records *io.SectionReader) error {
	size := records.Size()
	var links []files.Link
	if err := durable.ReadJSON(k.linksPath(), &links); err != nil || len(links) == 0 {
		return errors.Join(errors.New("the controller has given no link to a bucket"), err)
	}
	last := (size - 1) / files.DepositPart
	if last >= int64(len(links)) {
		return fmt.Errorf("it has %d bytes, and the links have room for %d", size, int64(len(links))*files.DepositPart)
	}
	for part := last; part >= 0; part-- {
		start := part * files.DepositPart
		call, cancel := context.WithTimeout(ctx, partTimeout)
		err := links[part].Put(call, io.NewSectionReader(records, start, min(size-start, files.DepositPart)))
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}
