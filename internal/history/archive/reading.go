package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
)

// A reading is one pass over a Joined history. Its options.After advances as it reads.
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
		} else if r.options.After > 0 {
			r.options.After = max(r.options.After, archive.Through)
		}
	}
	for record, err := range r.Stream.Records(ctx, r.options) {
		if err == nil {
			r.options.After = record.Seq
			err = r.visit(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) readArchive(ctx context.Context, archive Entry) error {
	file, err := r.open(ctx, archive.File)
	if errors.Is(err, fs.ErrNotExist) {
		if err := r.absent(archive); err != nil {
			return err
		}
		return r.readRemains(ctx, archive)
	}
	if err != nil {
		return file.blame(err)
	}
	defer file.close()
	var through uint64
	if entity := r.options.Entity; file.local == nil && entity != (events.Key{}) {
		through, err = searchRemote(ctx, r.Remote, archive.File, entity, r.options.After, r.visit)
	} else if err = r.skipRead(ctx, file, archive); err == nil {
		through, err = codec.Read(file, entity, r.options.After, r.visit)
	}
	if err == nil && through != archive.Through {
		err = fmt.Errorf("it ends with commit %d, and should with commit %d", through, archive.Through)
	}
	if ctx.Err() != nil {
		return err
	}
	return file.blame(err)
}

// skipRead has the controller find the frame to go on from, so that the earlier ones are not fetched.
func (r *reading) skipRead(ctx context.Context, file opened, archive Entry) error {
	if file.local != nil || r.options.After < archive.From {
		return nil
	}
	page, err := r.Remote.ReadArchive(ctx, commands.ArchiveRange{File: archive.File, After: r.options.After})
	if err == nil {
		_, err = file.Seek(page.Offset-int64(len(page.Data)), io.SeekStart)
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
