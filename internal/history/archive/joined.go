package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
)

// Joined is the whole history: the archives that the log names, and then the stream.
type Joined struct {
	Stream Source
	// Remote, if set, has the controller's archives. An archive that it lacks is looked for in Dir, if that is set.
	Remote Remote
	Dir    string
	// Absent, if set, gets the error for an archive that is in neither place. If it returns nil, whatever
	// the stream still has of that archive's commits is read instead.
	Absent func(Entry, error) error
}

// An Entry is an archive as the log has it.
type Entry struct {
	events.ArchiveWritten
	// WrittenAt is later than all of its commits.
	WrittenAt time.Time
}

// Archives gives the log's archives in order.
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
	return Sequence(ctx, func(visit func(events.Record) error) error {
		r := reading{Joined: j, options: options, visit: visit}
		// A new archive may purge commits ahead of the reader, so a gap leads to another round. If that round
		// finds no new archive, gaps are accepted.
		for seen := -1; ; {
			archives, err := j.Archives(ctx)
			if err != nil {
				return err
			}
			r.options.Whole = len(archives) > seen
			seen = len(archives)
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

// Spans gives the archives with their checkpoints.
func (j Joined) Spans(ctx context.Context) (spans []codec.Span, err error) {
	archives, err := j.Archives(ctx)
	if err != nil {
		return nil, err
	}
	written := make([]events.ArchiveWritten, len(archives))
	for i, archive := range archives {
		written[i] = archive.ArchiveWritten
	}
	return codec.SpansOf(written)
}

// Check reads back each archive that has commits which are still in the stream, and which a
// later archive may therefore purge. It gives the checkpoint at which the last one ends.
func (j Joined) Check(ctx context.Context) (end checkpoint.Checkpoint, err error) {
	spans, err := j.Spans(ctx)
	for _, span := range spans {
		if err := j.check(ctx, span); err != nil {
			return end, err
		}
		end = span.End
	}
	return end, err
}

func (j Joined) check(ctx context.Context, span codec.Span) error {
	for record, err := range j.Stream.Records(ctx, client.LogOptions{After: span.Start.Seq}) {
		if err != nil || record.Seq > span.End.Seq {
			return err
		}
		break
	}
	file, err := j.open(ctx, span.File)
	if errors.Is(err, fs.ErrNotExist) {
		return j.absent(Entry{ArchiveWritten: events.ArchiveWritten{File: span.File, From: span.Start.Seq + 1, Through: span.End.Seq}})
	}
	if err == nil {
		defer file.close()
		err = span.Check(file)
	}
	return file.blame(err)
}

// Since gives a source for questions about a moment and what follows it. If all archives are older than the
// moment, they took only entities that had ended by then, so the stream alone will do if an archive is missing.
func (j Joined) Since(ctx context.Context, seq uint64, at time.Time) (Source, error) {
	archives, err := j.Archives(ctx)
	if len(archives) == 0 || err != nil {
		return j, err
	}
	if last := archives[len(archives)-1]; seq <= last.Through && !at.After(last.WrittenAt) {
		return j, nil
	}
	for _, archive := range archives {
		file, err := j.open(ctx, archive.File)
		if err != nil {
			return j.Stream, nil //nolint:nilerr // The question does not need it.
		}
		file.close()
	}
	return j, nil
}

// An opened archive is read from the controller, or from a file in Dir.
type opened struct {
	io.ReadSeeker
	// local is nil if the archive is read from the controller.
	local *os.File
	name  string
}

// open prefers the controller's archive. It falls back to Dir if that archive is absent or damaged.
func (j Joined) open(ctx context.Context, name string) (opened, error) {
	remote, remoteErr := openRemote(ctx, j.Remote, name)
	if remoteErr == nil {
		return opened{ReadSeeker: remote, name: name}, nil
	}
	if j.Dir == "" && j.Remote != nil {
		return opened{name: name}, remoteErr
	}
	path := filepath.Join(j.Dir, filepath.Base(name))
	local, err := os.Open(path)
	if err != nil && !errors.Is(remoteErr, fs.ErrNotExist) {
		return opened{name: name}, remoteErr
	}
	return opened{ReadSeeker: local, local: local, name: path}, err
}

func (o opened) close() {
	if o.local != nil {
		o.local.Close()
	}
}

func (o opened) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the archive %s: %w", o.name, err)
}

func (j Joined) absent(archive Entry) error {
	err := fmt.Errorf("commits %d to %d are in the archive %s, which the controller does not have, and which is not in %s; "+
		"--archives names its directory", archive.From, archive.Through, archive.File, j.Dir)
	if j.Absent != nil {
		return j.Absent(archive, err)
	}
	return err
}
