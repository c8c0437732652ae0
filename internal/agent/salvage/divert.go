package salvage

import (
	"context"
	"errors"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/journal"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/system/disk"
)

// roomForTheRest is what files leave free above the disk's threshold, at which the pod would be evicted.
const roomForTheRest = 16 << 20

var (
	errNoRoom  = errors.New("the disk is nearly full")
	errNotKept = commands.Refuse(commands.TooLarge, "the controller stayed away, and the cell's disk had no room to keep the files")
)

// A diversion says whether one kind of request goes to the journal. It belongs to a Keeper's mu.
type diversion struct {
	on bool
	// off ends when the diversion begins, so that a request which waits for the controller is taken back.
	off   context.Context
	begin context.CancelFunc
}

func newDiversion() (d diversion) {
	d.off, d.begin = context.WithCancel(context.Background())
	return d
}

func (d *diversion) set(on bool) {
	switch {
	case on:
		d.on = true
		d.begin()
	case d.on:
		*d = newDiversion()
	}
}

// route gives a request to the controller or to the journal, and to the other if that changes while it waits.
// It calls keep with mu, again at each change until keep reports true.
func (k *Keeper) route(ctx context.Context, claim events.Claim, d *diversion, send func(context.Context) error, keep func() bool) error {
	for {
		var off context.Context
		kept := false
		err := k.await(ctx, func() bool {
			k.contents.Claim, off = claim, d.off
			kept = d.on && keep()
			return kept || !d.on
		})
		if err != nil || kept {
			k.changed.Ring()
			return err
		}
		sending, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(off, cancel)
		err = send(sending)
		stop()
		cancel()
		if err == nil || off.Err() == nil {
			return err
		}
	}
}

// Output implements workload.Observer.
func (k *Keeper) Output(ctx context.Context, claim events.Claim, chunk output.Chunk) error {
	send := func(ctx context.Context) error { return k.Controller.Output(ctx, claim, chunk) }
	if protocol.IsDaemonSlot(claim.Slot) {
		return send(ctx)
	}
	// Output that cannot be written must not cost the result too. A reader sees the gap.
	return k.route(ctx, claim, &k.output, send, func() bool { return k.append(journal.OfOutput(chunk)) == nil || k.overdue })
}

// saves is what a Keeper knows of the trees that are being saved.
type saves struct {
	// begun has the scopes in which the controller has been offered a part of a tree that is not sealed yet.
	begun map[string]bool
	// kept has the blobs in the journal that have yet to be handed over.
	kept map[scopedBlob]bool
}

type scopedBlob struct {
	scope string
	files.Blob
}

func newSaves() saves { return saves{begun: map[string]bool{}, kept: map[scopedBlob]bool{}} }

// Files implements workload.Observer.
func (k *Keeper) Files(ctx context.Context, claim events.Claim, request files.Request) (response files.Response, err error) {
	places := request.Places
	request.Places = nil
	if protocol.IsDaemonSlot(claim.Slot) || request.Op == files.Get {
		return k.Controller.Files(ctx, claim, request)
	}
	var refusal error
	err = k.route(ctx, claim, &k.files, func(ctx context.Context) (err error) {
		response, err = k.Controller.Files(ctx, claim, request)
		if err == nil {
			k.change(func() { k.saves.begun[request.Scope] = request.Op != files.Seal })
		}
		return err
	}, func() bool {
		response, refusal = k.keepFiles(request, places)
		if refusal == nil || commands.CodeOf(refusal) != "" {
			return true
		}
		refusal = nil
		if k.overdue {
			refusal = errNotKept
		}
		return k.overdue
	})
	if refusal != nil {
		return files.Response{}, refusal
	}
	return response, err
}

// keepFiles answers as the file store would, and needs mu. An error without a code may pass.
func (k *Keeper) keepFiles(request files.Request, places []files.Place) (response files.Response, err error) {
	switch {
	case request.Op == files.Offer:
		for i, blob := range request.Blobs {
			if !k.saves.kept[scopedBlob{request.Scope, blob}] {
				response.Missing = append(response.Missing, i)
			}
		}
		return response, nil
	case request.Op == files.Seal && k.saves.begun[request.Scope]:
		// The store drops the blobs of a tree that stays unsealed, so the sender must write those again.
		delete(k.saves.begun, request.Scope)
		return response, commands.Refuse(commands.Conflict, "the journal has only a part of the tree; send the files again")
	}
	space, err := disk.Stat(k.options.Dir)
	if err == nil && space.RoomForNew() < roomForTheRest {
		err = errNoRoom
	}
	if err == nil {
		err = k.append(k.recordOf(request, places))
	}
	if err != nil {
		return response, err
	}
	for _, blob := range request.Blobs {
		k.saves.kept[scopedBlob{request.Scope, blob}] = true
	}
	return response, nil
}
