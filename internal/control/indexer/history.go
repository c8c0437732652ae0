package indexer

import (
	"context"

	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/actors/cluster"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/archive/store"
	"github.com/cellactor/cellactor/internal/system/streams"
)

// A History is the controller's own log and archives. It serves an archive.Joined as a client would.
type History struct {
	Events   *eventlog.JetStream
	Archives *store.Store
	Cluster  func() cluster.State
}

// Records implements archive.Source, for one entity or for all.
func (h History) Records(ctx context.Context, options client.LogOptions) iter.Seq2[events.Record, error] {
	return archive.Sequence(ctx, func(visit func(events.Record) error) error {
		if options.Entity != (events.Key{}) {
			return unavailable(h.Events.Scan(ctx, options.Entity, options.After, visit))
		}
		last, err := h.Events.Last(ctx)
		if err != nil {
			return unavailable(err)
		}
		before := options.After
		_, err = eventlog.Read(ctx, h.Events, before, last, func(record events.Record) error {
			if options.Whole && record.Seq != before+1 {
				return client.ErrGap
			}
			before = record.Seq
			return visit(record)
		})
		return unavailable(err)
	})
}

// unavailable makes a passing failure of the stream a refusal that is worth a retry.
func unavailable(err error) error {
	if err == nil || !streams.IsRetryable(err) {
		return err
	}
	return commands.Refuse(commands.Unavailable, "the log cannot be read: %v", err)
}

// ArchiveSize implements archive.Remote.
func (h History) ArchiveSize(ctx context.Context, file string) (int64, error) {
	size, err := h.Archives.Stat(ctx, commands.ArchiveFile{File: file})
	return size.Bytes, err
}

// ReadArchive implements archive.Remote.
func (h History) ReadArchive(ctx context.Context, query commands.ArchiveRange) (commands.ArchivePage, error) {
	return h.Archives.Read(ctx, query)
}

// SearchArchive implements archive.Remote.
func (h History) SearchArchive(ctx context.Context, query commands.ArchiveSearch) (commands.ArchivePage, error) {
	return h.Archives.Search(ctx, query)
}

func (h History) commit(ctx context.Context, seq uint64) (events.Commit, error) {
	var found events.Record
	err := h.pick(ctx, []uint64{seq}, func(record events.Record) bool {
		found = record
		return false
	})
	if err != nil {
		return events.Commit{}, err
	}
	return events.Decode(found.Seq, found.Data)
}

// pick visits the records at the first of some rising sequences: at least one, and at most those that lie in one place.
func (h History) pick(ctx context.Context, sequences []uint64, visit func(events.Record) bool) error {
	archives := h.Cluster().Archives
	if at := slices.IndexFunc(archives, func(a events.ArchiveWritten) bool { return sequences[0] <= a.Through }); at >= 0 {
		end, _ := slices.BinarySearch(sequences, archives[at].Through+1)
		sequences = sequences[:end]
		if err := h.Archives.Pick(ctx, archives[at].File, sequences, visit); commands.CodeOf(err) != commands.NotFound {
			return err
		}
	}
	err := h.pickFromStream(ctx, sequences, visit)
	if commands.CodeOf(err) == commands.NotFound && len(h.Cluster().Archives) > len(archives) {
		return commands.Refuse(commands.Unavailable, "an archive has just taken the commit")
	}
	return err
}

// getsAtOnce hides the time of a round trip.
const getsAtOnce = 16

func (h History) pickFromStream(ctx context.Context, sequences []uint64, visit func(events.Record) bool) error {
	for some := range slices.Chunk(sequences, getsAtOnce) {
		records := make([]events.Record, len(some))
		var gets errgroup.Group
		for i, seq := range some {
			gets.Go(func() (err error) {
				var found bool
				if records[i], found, err = h.Events.Get(ctx, seq); err == nil && !found {
					return commands.Refuse(commands.NotFound, "the controller does not have commit %d", seq)
				}
				return unavailable(err)
			})
		}
		if err := gets.Wait(); err != nil {
			return err
		}
		for _, record := range records {
			if !visit(record) {
				return nil
			}
		}
	}
	return nil
}
