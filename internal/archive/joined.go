package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/checkpoint"
)

// Joined is the whole history: the archives that the log names, and then the stream.
type Joined struct {
	Stream Source
	// Dir is where the archives are.
	Dir string
	// Absent, if set, hears of an archive that is not in Dir, with the error for it. If
	// it gives none back, what the stream still has of that part is read instead.
	Absent func(Entry, error) error
}

// An Entry is an archive as the log has it.
type Entry struct {
	events.ArchiveWritten
	// WrittenAt is later than all of its commits.
	WrittenAt time.Time
}

// Archives gives them in order.
func (j Joined) Archives(ctx context.Context) (archives []Entry, err error) {
	for record, err := range j.Stream.Records(ctx, client.LogOptions{Entity: events.ClusterKey}) {
		if err != nil {
			return nil, err
		}
		commit, err := events.Decode(record.Seq, record.Data)
		if err != nil {
			return nil, err
		}
		for _, event := range commit.Events {
			if written, is := event.(events.ArchiveWritten); is {
				archives = append(archives, Entry{written, commit.Time})
			}
		}
	}
	return archives, nil
}

// Records implements Source.
func (j Joined) Records(ctx context.Context, options client.LogOptions) iter.Seq2[events.Record, error] {
	return sequence(ctx, func(visit func(events.Record) error) error {
		r := reading{Joined: j, options: options, visit: visit}
		// A gap means that another archive has overtaken the reader, unless there is no new one.
		for seen := -1; ; {
			archives, err := j.Archives(ctx)
			if err != nil {
				return err
			}
			r.options.Whole, seen = len(archives) > seen, len(archives)
			switch err := r.read(ctx, archives); {
			case err == nil && options.Entity != events.Key{}: // A filter hides the gaps.
				return j.requireNoNewArchive(ctx, seen)
			case !errors.Is(err, client.ErrGap):
				return err
			}
		}
	})
}

func (j Joined) requireNoNewArchive(ctx context.Context, known int) error {
	archives, err := j.Archives(ctx)
	if len(archives) > known {
		return errors.New("an archive was taken while the log was being read, so something may be missing; try again")
	}
	return err
}

// Check reads back each archive that has commits which are still in the stream, and which a
// later archive may therefore purge. It gives the checkpoint at which the last one ends.
func (j Joined) Check(ctx context.Context) (end checkpoint.Checkpoint, err error) {
	archives, err := j.Archives(ctx)
	for _, archive := range archives {
		start := end
		if end, err = checkpoint.EndOf(archive.ArchiveWritten); err == nil {
			err = j.check(ctx, archive, start, end)
		}
		if err != nil {
			break
		}
	}
	return end, err
}

func (j Joined) check(ctx context.Context, archive Entry, start, end checkpoint.Checkpoint) error {
	for record, err := range j.Stream.Records(ctx, client.LogOptions{After: start.Seq}) {
		if err != nil || record.Seq > end.Seq {
			return err
		}
		break
	}
	switch err := check(j.path(archive), start, end); {
	case errors.Is(err, fs.ErrNotExist):
		return j.absent(archive)
	case err != nil:
		return fmt.Errorf("the archive %s: %w", j.path(archive), err)
	}
	return nil
}

// Since gives a source for questions about a moment and what follows it. If all archives are
// older, what they took from the stream had ended by then, and the stream alone will do.
func (j Joined) Since(ctx context.Context, seq uint64, at time.Time) (Source, error) {
	archives, err := j.Archives(ctx)
	if len(archives) == 0 || err != nil {
		return j, err
	}
	last := archives[len(archives)-1]
	lacking := slices.ContainsFunc(archives, func(archive Entry) bool {
		_, err := os.Stat(j.path(archive))
		return err != nil
	})
	if lacking && (seq > last.Through || at.After(last.WrittenAt)) {
		return j.Stream, nil
	}
	return j, nil
}

func (j Joined) path(archive Entry) string { return filepath.Join(j.Dir, filepath.Base(archive.File)) }

func (j Joined) absent(archive Entry) error {
	err := fmt.Errorf("commits %d to %d are in the archive %s, which is not in %s; --archives names its directory", archive.From, archive.Through, archive.File, j.Dir)
	if j.Absent != nil {
		return j.Absent(archive, err)
	}
	return err
}
