package archive

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/checkpoint"
	"github.com/cellactor/cellactor/internal/durable"
)

// Write puts the records that follow a checkpoint into a new archive in dir. When it
// returns, the file is on disk and has been read back. With no records there is none.
func Write(dir string, after checkpoint.Checkpoint, records iter.Seq2[events.Record, error]) (events.ArchiveWritten, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return events.ArchiveWritten{}, err
	}
	file, err := os.CreateTemp(dir, "*.partial")
	if err != nil {
		return events.ArchiveWritten{}, err
	}
	defer os.Remove(file.Name())
	end, err := fill(file, after, records)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil || end == after {
		return events.ArchiveWritten{}, err
	}
	written := events.ArchiveWritten{From: after.Seq + 1, Through: end.Seq, Digest: end.Hex()}
	// The digest keeps apart the histories that follow from one backup.
	written.File = fmt.Sprintf("cellactor-%010d-%010d-%.8s.jsonl.zst", written.From, written.Through, written.Digest)
	if err := check(file.Name(), after, end); err != nil {
		return written, fmt.Errorf("the archive does not read back as it was written: %w", err)
	}
	return written, durable.Rename(file.Name(), filepath.Join(dir, written.File))
}

func fill(file *os.File, end checkpoint.Checkpoint, records iter.Seq2[events.Record, error]) (checkpoint.Checkpoint, error) {
	frames, err := newFrameWriter(file)
	if err != nil {
		return end, err
	}
	for record, err := range records {
		switch {
		case err != nil:
			return end, err
		case record.Seq != end.Seq+1:
			return end, fmt.Errorf("commit %d is missing from the log", end.Seq+1)
		case !events.Intact(record.Data):
			return end, fmt.Errorf("commit %d is damaged", record.Seq)
		}
		if err := frames.add(record); err != nil {
			return end, err
		}
		end = end.Next(record)
	}
	return end, frames.flush()
}

func check(path string, at, want checkpoint.Checkpoint) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = readFrames(file, events.Key{}, 0, func(record events.Record) error {
		at = at.Next(record)
		return nil
	})
	if err == nil && at != want {
		err = fmt.Errorf("it ends at %s, not at %s", at, want)
	}
	return err
}
