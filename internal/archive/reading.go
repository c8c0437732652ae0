package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
)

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
	path := r.path(archive)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = r.absent(archive); err == nil {
			return r.readRemains(ctx, archive)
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
