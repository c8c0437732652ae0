package codec

import (
	"fmt"
	"io"
	"iter"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
)

// Encode writes the records that follow a checkpoint as an archive, and gives the checkpoint at its end.
func Encode(file io.Writer, end checkpoint.Checkpoint, records iter.Seq2[events.Record, error]) (checkpoint.Checkpoint, error) {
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

// Describe gives what the log says of the archive between two checkpoints.
func Describe(start, end checkpoint.Checkpoint) events.ArchiveWritten {
	written := events.ArchiveWritten{From: start.Seq + 1, Through: end.Seq, Digest: end.Hex()}
	// The digest keeps apart the histories that follow from one backup.
	written.File = fmt.Sprintf("cellactor-%010d-%010d-%.8s.jsonl.zst", written.From, written.Through, written.Digest)
	return written
}

// A Span is an archive with the checkpoints at which it starts and ends.
type Span struct {
	File       string
	Start, End checkpoint.Checkpoint
}

// SpansOf takes all archives of a log, in order.
func SpansOf(archives []events.ArchiveWritten) (spans []Span, err error) {
	var start checkpoint.Checkpoint
	for _, written := range archives {
		end, err := checkpoint.EndOf(written)
		if err != nil {
			return nil, err
		}
		spans = append(spans, Span{File: written.File, Start: start, End: end})
		start = end
	}
	return spans, nil
}

// Check reads a file back, and checks that it leads from the span's start to its end.
func (s Span) Check(file io.ReadSeeker) error {
	at := s.Start
	_, err := Read(file, events.Key{}, 0, func(record events.Record) error {
		at = at.Next(record)
		return nil
	})
	if err == nil && at != s.End {
		err = fmt.Errorf("it ends at %s, not at %s", at, s.End)
	}
	return err
}
