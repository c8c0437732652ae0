// Package maintenance has the jobs that concern the whole cluster: archive, backup, restore and down.
package maintenance

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"sync"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/history/archive/store"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/disk"
)

// roomEvery is how many commits are archived between two looks at the disk.
const roomEvery = 256

// An Archiver writes archives and frees their space, one job at a time. It keeps
// nothing that a repeat after a crash would not find again.
type Archiver struct {
	// Life ends when the controller stops.
	Life     context.Context
	Dir      datadir.Dir
	Events   *eventlog.JetStream
	Archives *store.Store
	Registry *registry.Registry
	System   *actors.System
	Backups  *Backups
	// Space is that of the log's disk, and Followed the last commit that has been heard of.
	Space    func() (disk.Space, error)
	Followed func() uint64
	Log      *slog.Logger

	// writing is held by whatever writes to the store of archives, which takes one at a time.
	writing sync.Mutex

	mu       sync.Mutex
	request  commands.Archive
	running  bool
	progress commands.Archiving
	err      error
}

func (a *Archiver) update(change func(*commands.Archiving)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.progress)
}

// IsRunning reports whether a job is under way.
func (a *Archiver) IsRunning() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.running
}

// Archive starts a job, and answers at once. A repeat of the request gives the job's progress.
func (a *Archiver) Archive(request commands.Archive, origin reactor.Origin) (commands.Archiving, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.request == request && a.err != nil:
		a.request = commands.Archive{} // The next try starts afresh.
		return a.progress, a.err
	case a.request == request:
		return a.progress, nil
	case a.running:
		return commands.Archiving{}, commands.Refuse(commands.Unavailable, "the log is still being archived up to commit %d", a.request.Through)
	}
	a.request, a.running, a.progress, a.err = request, true, commands.Archiving{}, nil
	go func() {
		err := a.archive(request, origin)
		if err != nil && a.Life.Err() != nil {
			err = commands.Refuse(commands.Unavailable, "the controller is stopping")
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		a.running, a.progress.Done, a.err = false, err == nil, err
	}()
	return a.progress, nil
}

func (a *Archiver) archive(request commands.Archive, origin reactor.Origin) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	if err := a.checkRequest(request); err != nil {
		return err
	}
	before, err := a.Events.Bytes(a.Life)
	if err != nil {
		return err
	}
	a.tidyArchives(a.Life)
	var unsafe uint64
	if !request.TrustAbsent {
		if unsafe, err = a.unsafeThrough(a.Life); err != nil {
			return err
		}
	}
	// On a tight disk one archive stops short, and what it frees makes room for the next.
	for reached := uint64(0); reached < request.Through; {
		if a.lastArchived() < request.Through {
			if err := a.writeArchive(request, origin); err != nil {
				return err
			}
		}
		reached = a.lastArchived()
		if err := a.free(unsafe, reached, origin); err != nil {
			return err
		}
	}
	after, err := a.Events.Bytes(a.Life)
	a.update(func(p *commands.Archiving) { p.BytesBefore, p.BytesAfter = before, after })
	return err
}

func (a *Archiver) lastArchived() uint64 { return a.Registry.Cluster().LastArchive().Through }

func (a *Archiver) checkRequest(request commands.Archive) error {
	archives := a.Registry.Cluster().Archives
	isRepeat := slices.ContainsFunc(archives, func(written events.ArchiveWritten) bool {
		return written.Through == request.Through && cmp.Or(request.From, written.From) == written.From &&
			cmp.Or(request.File, written.File) == written.File && cmp.Or(request.Digest, written.Digest) == written.Digest
	})
	last, err := a.Events.Last(a.Life)
	switch next := a.lastArchived() + 1; {
	case err != nil || isRepeat:
		return err
	case request.Through > last:
		return commands.RefuseField("through", "the log ends with commit %d", last)
	case request.From != 0 && request.From != next, request.Through < next && request.File+request.Digest != "":
		return commands.Refuse(commands.Conflict, "the next archive must start at commit %d", next)
	case slices.ContainsFunc(archives, func(written events.ArchiveWritten) bool { return written.File == request.File }):
		return commands.RefuseField("file", "is the name of an earlier archive")
	}
	return nil
}

func (a *Archiver) writeArchive(request commands.Archive, origin reactor.Origin) error {
	start, err := checkpoint.EndOf(a.Registry.Cluster().LastArchive())
	if err != nil {
		return err
	}
	written, err := a.Archives.Write(a.Life, start, a.recordsThatFit(start.Seq, request.Through), func(written *events.ArchiveWritten) error {
		switch {
		case written.Through < request.Through && request.File+request.Digest != "":
			return a.noRoomToArchive()
		case cmp.Or(request.Digest, written.Digest) != written.Digest:
			return commands.RefuseField("digest", "is not that of this log up to commit %d", written.Through)
		}
		written.File = cmp.Or(request.File, written.File)
		return nil
	})
	if err == nil {
		_, err = ask(a.Life, a.System, protocol.RecordArchive{ArchiveWritten: written}, origin)
	}
	return err
}

var errEnough = errors.New("the archive is to end here")

// recordsThatFit ends early, rather than take the disk below half of its floor. The
// other half is left to the commits with which the archive frees space.
func (a *Archiver) recordsThatFit(after, through uint64) iter.Seq2[events.Record, error] {
	return func(yield func(events.Record, error) bool) {
		count := 0
		_, err := eventlog.Read(a.Life, a.Events, after, through, func(record events.Record) error {
			if count%roomEvery == 0 && !a.hasRoomToArchive() {
				return errEnough
			}
			count++
			if !yield(record, nil) {
				return errEnough
			}
			return nil
		})
		switch {
		case errors.Is(err, errEnough) && count == 0:
			yield(events.Record{}, a.noRoomToArchive())
		case err != nil && !errors.Is(err, errEnough):
			yield(events.Record{}, err)
		}
	}
}

func (a *Archiver) hasRoomToArchive() bool {
	space, err := a.Space()
	return err != nil || space.Free > space.Floor()/2
}

func (a *Archiver) noRoomToArchive() error {
	space, _ := a.Space() // It has just been measured.
	return commands.Refuse(commands.Conflict, "the disk of the log has no room for the archive, which must leave %d MiB free; make room on it",
		space.Floor()>>21)
}

// ask sends an entity a command of the controller's own.
func ask(ctx context.Context, system *actors.System, command reactor.Message, origin reactor.Origin) (entity.Accepted, error) {
	ctx, cancel := context.WithTimeout(ctx, reactor.DefaultTimeout)
	defer cancel()
	return entity.AcceptedOf(system.Ask(ctx, command, origin)())
}
