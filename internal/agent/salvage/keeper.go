// Package salvage keeps a pod's output, files and result for a controller that is away, so that the cell can power off.
//
// A Keeper stands between a runtime and the controller, and mostly just passes things on. Once the cell is alone, or
// its pod's result is late, it takes them itself and writes a journal. It hands that over as soon as a controller
// answers, even after a reboot.
package salvage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/journal"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/bell"
	"github.com/cellactor/cellactor/internal/system/durable"
)

const journalFile = "journal"

// A Controller is where all goes in the end.
type Controller interface {
	workload.Observer
	// HasResult reports whether the log has the claim's final phase.
	HasResult(events.Claim) bool
}

// Options say how a cell keeps a result.
type Options struct {
	Dir string
	// KeepsDisk says that the machine stops when it powers off. Otherwise the journal has to go to S3.
	KeepsDisk bool
	// After is how long the cell is alone before it begins a journal, and HoldFor how long it stays up for what it cannot keep.
	After, HoldFor time.Duration
	// Notice gives the cloud's notice, if the pod has been stopped for one.
	Notice func() string
	Log    *slog.Logger
}

// A Keeper is the workload.Observer of a cell, which has one workload in its life. What daemon pods say passes through.
type Keeper struct {
	// Controller must be set before any call but Has.
	Controller
	options Options
	file    *os.File
	changed bell.Bell

	mu sync.Mutex
	// contents has the workload's claim as soon as that is known. The journal is handed over up to delivered.
	contents  journal.Contents
	delivered int64
	// last is the latest status, with the notice that came before it. held says that it waits behind the journal.
	last   *protocol.Report
	held   bool
	output diversion
	files  diversion
	saves  saves
	// deposited says that S3 has the complete journal.
	deposited bool
	// overdue says that HoldFor has passed, and removed that the pod is gone.
	overdue, removed bool
	// ended says that the last call of Holds found the pod at its end, and the controller without its result.
	ended bool
	// full says that an append has failed. A late result then waits for the controller, which may well be there.
	full bool
}

// Open takes up the journal of an earlier agent, if there is one. Run must follow.
func Open(options Options) (*Keeper, error) {
	file, err := os.OpenFile(filepath.Join(options.Dir, journalFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	k := &Keeper{options: options, file: file, output: newDiversion(), files: newDiversion(), saves: newSaves()}
	size, err := file.Seek(0, io.SeekEnd)
	if err == nil {
		k.contents = journal.Scan(io.NewSectionReader(file, 0, size))
		err = errors.Join(file.Truncate(k.contents.Size), durable.SyncPath(options.Dir))
	}
	if err != nil {
		return nil, fmt.Errorf("open the journal: %w", errors.Join(err, file.Close()))
	}
	// Nothing may overtake what the journal has.
	k.output.set(k.contents.Size > 0)
	k.files.set(k.contents.Size > 0)
	return k, nil
}

// Run hands the journal over whenever it can, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	defer k.file.Close()
	var background sync.WaitGroup
	defer background.Wait()
	if !k.options.KeepsDisk {
		background.Go(func() { k.renewLinks(ctx) })
		background.Go(func() { k.deposit(ctx) })
	}
	player := journal.Player{Sink: k.Controller, Log: k.options.Log}
	for k.await(ctx, func() bool { return k.delivered < k.contents.Size }) == nil {
		k.mu.Lock()
		from, contents := k.delivered, k.contents
		k.mu.Unlock()
		player.Claim = contents.Claim
		err := player.Play(ctx, k.records(from, contents.Size))
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			k.options.Log.Error("a part of the journal cannot be handed over", "error", err)
		}
		k.caughtUp(contents.Size, player.Result)
	}
}

func (k *Keeper) records(from, to int64) *io.SectionReader {
	return journal.Expand(io.NewSectionReader(k.file, from, to-from), k.keptPath())
}

func (k *Keeper) caughtUp(delivered int64, result *protocol.Report) {
	k.change(func() {
		k.delivered = delivered
		switch {
		case k.last != nil:
		case result != nil:
			k.last, k.held = result, true
		default: // A journal with a damaged result must not keep the pod for ever.
			k.contents.Complete = k.contents.Complete && delivered < k.contents.Size
		}
		k.release()
	})
}

// Status implements workload.Observer.
func (k *Keeper) Status(claim events.Claim, status workload.Status) {
	if protocol.IsDaemonSlot(claim.Slot) {
		k.Controller.Status(claim, status)
		return
	}
	report := &protocol.Report{Claim: claim, Status: status.PodStatus, Notes: status.Notes}
	if podspec.IsFinal(status.Phase) {
		report.Notice = k.options.Notice()
	}
	k.change(func() {
		k.contents.Claim, k.last, k.held = claim, report, true
		k.release()
	})
}

// release passes the last status on, unless it would overtake the journal. It needs mu.
func (k *Keeper) release() {
	if k.held && k.delivered == k.contents.Size {
		k.held = false
		k.Controller.Status(k.last.Claim, workload.Status{PodStatus: k.last.Status, Notes: k.last.Notes})
	}
}

// Holds is called every second or so, with how long the cell has had no controller, and whether its pod still runs or saves.
// It reports whether a power-off would lose something that is worth waiting for.
func (k *Keeper) Holds(alone time.Duration, busy bool) (holds bool) {
	k.change(func() {
		k.overdue = alone >= k.options.HoldFor
		claim := k.contents.Claim
		owed := claim != (events.Claim{}) && !k.removed && !k.HasResult(claim)
		// A controller that is there has the result before the second look, so the disk is spared.
		ended := owed && !busy && k.last != nil && !k.full
		keeps := alone >= k.options.After || k.options.KeepsDisk && ended && k.ended
		k.ended = ended
		switch {
		case keeps:
			// A running pod's output stays in its spool, which has a limit.
			k.output.set(k.output.on || !busy)
			k.files.set(true)
		case k.delivered == k.contents.Size && k.files.on:
			k.output.set(false)
			k.files.set(false)
			k.saves = newSaves()
			k.freeDisk()
		}
		if !owed {
			return
		}
		if keeps && !k.contents.Complete && k.last != nil && podspec.IsFinal(k.last.Status.Phase) {
			k.complete()
		}
		safe := k.contents.Complete && (k.options.KeepsDisk || k.deposited)
		// Files are given up at HoldFor, and then the rest needs a moment.
		holds = !safe && alone < k.options.HoldFor+min(k.options.HoldFor, time.Minute)
	})
	return holds
}

// freeDisk gives the pod back the room of a journal that has been handed over. It needs mu.
func (k *Keeper) freeDisk() {
	if !k.contents.Complete && k.file.Truncate(0) == nil {
		k.contents.Size, k.delivered = 0, 0
		_ = os.RemoveAll(k.keptPath()) // What stays goes with the cell.
	}
}

// complete needs mu. The result reaches the disk only after all that it names.
func (k *Keeper) complete() {
	err := errors.Join(k.syncKept(), k.file.Sync())
	if err == nil {
		err = k.append(journal.OfResult(*k.last))
	}
	if err == nil {
		err = k.file.Sync()
	}
	if err != nil {
		k.options.Log.Error("the pod's result cannot be written to the journal", "error", err)
		return
	}
	k.contents.Complete = true
	k.options.Log.Info("the pod's result is kept for the controller", "bytes", k.contents.Size)
}

// append needs mu, and the claim.
func (k *Keeper) append(record journal.Record) error {
	if k.contents.Size == 0 {
		record = append(journal.OfClaim(k.contents.Claim), record...)
	}
	if _, err := k.file.WriteAt(record, k.contents.Size); err != nil {
		k.full = true
		return errors.Join(err, k.file.Truncate(k.contents.Size))
	}
	k.contents.Size += int64(len(record))
	return nil
}

// Has reports whether the journal has the pod's result, which the runtime does not after a reboot.
func (k *Keeper) Has(claim events.Claim) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.contents.Complete && k.contents.Claim == claim && !k.removed
}

// Remove follows the runtime's, and waits for the rest of the journal to be handed over. The file goes with the cell.
func (k *Keeper) Remove(ctx context.Context, claim events.Claim) error {
	return k.await(ctx, func() bool {
		k.removed = k.removed || k.contents.Claim == claim
		return k.contents.Claim != claim || k.delivered == k.contents.Size
	})
}

func (k *Keeper) change(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
	k.changed.Ring()
}

// await calls holds with mu.
func (k *Keeper) await(ctx context.Context, holds func() bool) error {
	return k.changed.Until(ctx, func() bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		return holds()
	})
}
