package maintenance

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
	"github.com/cellactor/cellactor/internal/system/streams"
)

const (
	archivePoll = time.Second
	// crampedLooks is how often in a row the log must be short of room, so that a pod which is about to be evicted causes no archive.
	crampedLooks = 3
	// minArchived is the smallest log that is worth an archive.
	minArchived = 4 << 20
)

var archiveRetry = backoff.Policy{First: 5 * time.Second, Cap: 10 * time.Minute}

// KeepArchiving takes in archive files, and then archives whenever the log has used up half of its room.
func (a *Archiver) KeepArchiving(ctx context.Context) {
	a.writing.Lock()
	a.tidyArchives(ctx)
	a.warnOfLostArchives(ctx)
	a.writing.Unlock()
	// The first archive is taken however little is new, since the last controller may not have finished freeing.
	var archived uint64
	for cramped, failures := 0, 0; backoff.Sleep(ctx, archivePoll); {
		cramped++
		if !a.isCramped(ctx, archived) {
			cramped = 0
		}
		if cramped < crampedLooks {
			continue
		}
		through := a.Followed()
		if err := a.archiveByItself(ctx, through); err != nil && ctx.Err() == nil {
			failures++
			a.Log.Warn("the log could not be archived", "error", err)
			backoff.Sleep(ctx, archiveRetry.Delay(failures, "archive"))
			continue
		}
		cramped, failures, archived = 0, 0, through
	}
}

// isCramped reports whether the log is larger than the room that is left, with a quarter of it new since a sequence.
func (a *Archiver) isCramped(ctx context.Context, since uint64) bool {
	space, err := a.Space()
	// No more than the whole store can be the log, so on a roomy disk the log's size need not be asked for.
	if err != nil || space.RoomForNew() > space.Size-space.Free || a.Registry.Paused() || a.IsRunning() {
		return false
	}
	bytes, err := a.Events.Bytes(ctx)
	if err != nil || int64(bytes) < max(space.RoomForNew(), minArchived) {
		return false
	}
	older, err := a.Events.CountThrough(ctx, since)
	return err == nil && 3*int64(a.Followed()-since) >= older
}

func (a *Archiver) archiveByItself(ctx context.Context, through uint64) error {
	a.Log.Info("archiving the log, which has used up half of its room", "through", through)
	for {
		progress, err := a.Archive(commands.Archive{Through: through}, reactor.Origin{By: "archiver", Cause: "the log is filling"})
		if err != nil {
			return err
		}
		if progress.Done {
			a.Log.Info("the log has been archived", "bytesBefore", progress.BytesBefore, "bytesAfter", progress.BytesAfter)
			return nil
		}
		if !backoff.Sleep(ctx, archivePoll/10) {
			return ctx.Err()
		}
	}
}

func spansOf(r *registry.Registry) []codec.Span {
	spans, _ := codec.SpansOf(r.Cluster().Archives) // No archive with a bad digest is recorded.
	return spans
}

// tidyArchives removes what the log does not name, and takes in the files of the data directory that the store lacks.
func (a *Archiver) tidyArchives(ctx context.Context) {
	spans := spansOf(a.Registry)
	for _, span := range spans {
		if err := a.takeInArchive(ctx, span); err != nil && ctx.Err() == nil {
			a.Log.Warn("an archive file cannot be taken in", "file", span.File, "error", err)
		}
	}
	// A damaged log may have lost the name of an archive, which is then the only record of its time.
	if a.Registry.Cluster().RestoredSeq > a.lastArchived() {
		return
	}
	err := a.Archives.Sweep(ctx, func(name string) bool {
		return slices.ContainsFunc(a.Registry.Cluster().Archives, func(written events.ArchiveWritten) bool { return written.File == name })
	})
	if err != nil && ctx.Err() == nil {
		a.Log.Warn("what an unfinished archive has left cannot be removed", "error", err)
	}
}

func (a *Archiver) takeInArchive(ctx context.Context, span codec.Span) error {
	path := filepath.Join(a.Dir.Archives(), span.File)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if err := a.Archives.Check(ctx, span); err == nil || streams.IsRetryable(err) {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if space, err := a.Space(); err == nil && space.Room() < info.Size() {
		return errors.New("the disk of the log has no room for it")
	}
	if err := a.Archives.TakeIn(ctx, span, file); err != nil {
		return err
	}
	a.Log.Info("an archive file has been taken in, and may now be removed", "file", path)
	return nil
}

func (a *Archiver) warnOfLostArchives(ctx context.Context) {
	for _, span := range spansOf(a.Registry) {
		_, err := a.Archives.Stat(ctx, commands.ArchiveFile{File: span.File})
		if err != nil && commands.CodeOf(err) != commands.Unavailable && ctx.Err() == nil {
			a.Log.Error(fmt.Sprintf("the archive of commits %d to %d is missing or damaged, so users cannot read them and no backup has them; "+
				"put a copy in %s and restart, or restore a backup",
				span.Start.Seq+1, span.End.Seq, a.Dir.Archives()), "file", span.File, "error", err)
		}
	}
}

// unsafeThrough gives the end of the last archive that does not read back. Up to there, the stream may have the only copy.
func (a *Archiver) unsafeThrough(ctx context.Context) (uint64, error) {
	for _, span := range slices.Backward(spansOf(a.Registry)) {
		switch err := a.Archives.Check(ctx, span); {
		case streams.IsRetryable(err) || ctx.Err() != nil:
			return 0, errors.Join(err, ctx.Err())
		case err != nil:
			a.Log.Warn("the stream keeps what it has of an archive that does not read back", "file", span.File, "error", err)
			return span.End.Seq, nil
		}
	}
	return 0, nil
}
