package client

import (
	"bytes"
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/api/output"
)

// A place is where a chunk begins.
type place struct {
	seq uint64
	run output.Run
	// offset is how far the run had been read, and newlines how many had been seen.
	offset, newlines int64
}

// A tailFinder counts lines, and keeps the places from which the last lines can be read whole.
type tailFinder struct {
	lines, newlines int64
	// here is the place of the chunk that is being read.
	here place
	// open has, for each stream, the place where its unfinished line began, or nil.
	open   [2]*place
	starts []tailStart
}

// A tailStart says that the lines after so many newlines are whole when read from a place.
type tailStart struct {
	newlines int64
	from     place
}

func (f *tailFinder) enter(seq uint64, run output.Run, offset int64) {
	f.here = place{seq: seq, run: run, offset: offset, newlines: f.newlines}
	from := f.here
	for _, began := range f.open {
		if began != nil && began.seq < from.seq {
			from = *began
		}
	}
	for len(f.starts) > 1 && f.newlines-f.starts[1].newlines >= f.lines {
		f.starts = f.starts[1:]
	}
	f.starts = append(f.starts, tailStart{f.newlines, from})
}

func (f *tailFinder) count(piece Output) error {
	if len(piece.Data) == 0 {
		return nil
	}
	open := &f.open[indexOf(piece.Stderr)]
	newlines := bytes.Count(piece.Data, []byte{'\n'})
	f.newlines += int64(newlines)
	switch {
	case piece.Data[len(piece.Data)-1] == '\n':
		*open = nil
	case *open == nil || newlines > 0:
		*open = new(f.here)
	}
	return nil
}

// seekTail sets the reader and its stream to the start of the last lines, and gives the sequence at which they end.
// It reads everything once to count the lines, and keeps places rather than text.
func (r *chunkReader) seekTail(ctx context.Context, stream *cursor, lines int64, follow bool) (end uint64, err error) {
	finder := &tailFinder{lines: lines}
	counter := newChunkReader(r.attempt, r.stream, finder.count)
	scan := *stream
	scan.handle = func(seq uint64, message jetstream.Msg) error {
		chunk, err := output.Parse(message.Subject(), message.Headers(), message.Data())
		if err != nil || !r.wants(chunk) {
			return err
		}
		finder.enter(seq, chunk.Run, counter.offsets[chunk.Run])
		return counter.read(chunk, Output{})
	}
	err = scan.drain(ctx)
	r.damaged = errors.Is(err, ErrDamaged)
	if err != nil && !r.damaged {
		return 0, err
	}
	if len(finder.starts) == 0 {
		return scan.last, nil
	}
	total := finder.newlines
	for _, began := range finder.open {
		if began != nil {
			total++
		}
	}
	from := finder.starts[0].from
	if from.newlines > 0 { // The runs before this place are not asked for.
		r.first = from.run
	}
	stream.last = from.seq - 1
	r.offsets[from.run] = from.offset
	r.lines.skip = max(total-from.newlines-lines, 0)
	if follow { // Skipping an unfinished line would cost whichever line ends next.
		r.lines.skip = min(r.lines.skip, finder.newlines-from.newlines)
	}
	return scan.last, nil
}
