// Package storage keeps the log's disk usable: it holds the reserve, refuses new work when room is short, and bounds the output.
package storage

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/control/natsserver"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/disk"
)

const (
	diskPoll = 200 * time.Millisecond
	// drawEvery keeps a pod that is filling the disk, until it is evicted, from draining the reserve.
	drawEvery = time.Second
)

// A Disk keeps the embedded server's store writable. It holds the reserve, draws on
// the reserve when the disk is full, and opens the store again after a write has failed.
type Disk struct {
	Bus *natsserver.Bus
	// Reserve is nil in a cluster.
	Reserve *disk.Reserve
	// Store has the pods and nodes whose endings the reserve must have room for.
	Store *readmodel.Store
	// Reopened is called once the store has been opened again.
	Reopened func()
	Log      *slog.Logger

	// wanted says that something has been sent to the log since the last look.
	wanted atomic.Bool
	// pressedSince is in Unix nanoseconds, and 0 without pressure.
	pressedSince atomic.Int64

	drawnAt, reopenAt time.Time
	reopenings        int
	lastError         string
}

// OpenReserve comes before the server's start, so that a start works on a full disk.
func OpenReserve(dir datadir.Dir) (*disk.Reserve, error) {
	reserve, err := disk.OpenReserve(dir.Reserve())
	if err != nil || reserve.Bytes() == 0 {
		return reserve, err
	}
	space, err := disk.Stat(dir.Store())
	if err != nil {
		return nil, err
	}
	return reserve, reserve.Draw(space)
}

// NoteWrite says that the log wants room. Only then is the reserve drawn on.
func (d *Disk) NoteWrite() { d.wanted.Store(true) }

// KeepTending calls Tend until ctx ends.
func (d *Disk) KeepTending(ctx context.Context) {
	for backoff.Sleep(ctx, diskPoll) {
		d.Tend()
	}
}

// Tend takes one look at the disk, and acts on it.
func (d *Disk) Tend() {
	space, err := d.Bus.Space()
	if err != nil {
		return
	}
	d.notePressure(space)
	if d.Reserve == nil {
		return
	}
	lastError := ""
	if err := d.tendStore(space); err != nil {
		lastError = err.Error()
	}
	if lastError != "" && lastError != d.lastError {
		d.Log.Error(lastError)
	}
	d.lastError = lastError
}

func (d *Disk) notePressure(space disk.Space) {
	switch pressed := d.pressedSince.Load() != 0; {
	case space.Pressed() && !pressed:
		d.pressedSince.Store(time.Now().UnixNano())
		d.Log.Warn("the disk of the log is nearly full, so nothing but the log is written to it",
			"freeMiB", space.Free>>20, "freeInodes", space.FreeInodes)
	case !space.Pressed() && pressed:
		d.pressedSince.Store(0)
		d.Log.Info("the disk of the log has room again")
	}
}

func (d *Disk) tendStore(space disk.Space) error {
	failed := d.Bus.StoreFailure() != nil
	wanted := d.wanted.Swap(false) || failed
	switch {
	case !space.Writable() && wanted && time.Since(d.drawnAt) >= drawEvery:
		d.drawnAt = time.Now()
		return d.Reserve.Draw(space)
	case !space.Writable():
		return nil
	case failed:
		return d.reopenStore()
	}
	if time.Since(d.reopenAt) > time.Minute {
		d.reopenings = 0
	}
	return d.Reserve.Resize(space.ReserveFor(d.Store.Pods.Len()+d.Store.Nodes.Len()), space)
}

// reopenStore backs off, since a disk may fail for another reason than being full.
func (d *Disk) reopenStore() error {
	if time.Now().Before(d.reopenAt) {
		return nil
	}
	d.reopenings++
	err := d.Bus.ReopenStore()
	d.reopenAt = time.Now().Add(backoff.Quick.Delay(d.reopenings, "store"))
	if err != nil {
		return fmt.Errorf("the log cannot be written yet: %w", err)
	}
	d.Reopened()
	d.Log.Info("the log can be written again")
	return nil
}

// PressedFor is how long the disk has been under pressure, and 0 if it is not.
func (d *Disk) PressedFor() time.Duration {
	if space, err := d.Bus.Space(); err != nil || !space.Pressed() {
		return 0
	}
	since := d.pressedSince.Load()
	if since == 0 {
		return time.Nanosecond
	}
	return time.Since(time.Unix(0, since))
}

// Unwritable says why no command can be committed now, if that is so.
func (d *Disk) Unwritable() error {
	if failure := d.Bus.StoreFailure(); failure != nil {
		return commands.Refuse(commands.Unavailable, "the log cannot be written, and the controller goes on by itself once it can: %v", failure)
	}
	return nil
}

// RefuseNew says why the disk has no room for new pods, if that is so.
func (d *Disk) RefuseNew() error {
	space, err := d.Bus.Space()
	switch {
	case err != nil || !space.Crowded():
		return nil //nolint:nilerr // If the disk cannot be measured, a write will tell.
	case space.ShortOfInodes():
		return commands.Refuse(commands.Unavailable, "the disk of the log has only %d inodes free, so nothing new is taken; remove files from it",
			space.FreeInodes)
	}
	return commands.Refuse(commands.Unavailable,
		"the disk of the log has under %d MiB free, so nothing new is taken; delete pods, or make room on it", space.Threshold()>>20)
}
