package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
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
			if err := r.read(ctx, archives); !errors.Is(err, client.ErrGap) {
				return err
			}
		}
	})
}

// A reading moves its options.After along.
type reading struct {
	Joined
	options client.LogOptions
	visit   func(events.Record) error
}

func (r *reading) read(ctx context.Context, archives []Entry) error {
	for _, archive := range archives {
		if archive.Through > r.options.After && !archive.WrittenAt.Before(r.options.Since) {
			r.options.After = max(r.options.After, archive.From-1)
			if err := r.readArchive(ctx, archive); err != nil {
				return err
			}
			r.options.After = archive.Through
		}
	}
	for record, err := range r.Stream.Records(ctx, r.options) {
		if err == nil {
			r.options.After, err = record.Seq, r.visit(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) readArchive(ctx context.Context, archive Entry) error {
	path := filepath.Join(r.Dir, filepath.Base(archive.File))
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("commits %d to %d are in the archive %s, which is not in %s; --archives names its directory", archive.From, archive.Through, archive.File, r.Dir)
		if r.Absent != nil {
			if err = r.Absent(archive, err); err == nil {
				return r.readRemains(ctx, archive)
			}
		}
	}
	if err != nil {
		return err
	}
	defer file.Close()
	through, err := readFrames(file, r.options.Entity, r.options.After, r.visit)
	if err == nil && through != archive.Through {
		err = fmt.Errorf("it ends with commit %d, and should with commit %d", through, archive.Through)
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("the archive %s: %w", path, err)
	}
	return err
}

func (r *reading) readRemains(ctx context.Context, archive Entry) error {
	for record, err := range r.Stream.Records(ctx, client.LogOptions{Entity: r.options.Entity, After: r.options.After}) {
		if err != nil || record.Seq > archive.Through {
			return err
		}
		if err := r.visit(record); err != nil {
			return err
		}
	}
	return nil
}
