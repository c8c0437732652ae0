package client

import (
	"bytes"
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/output"
)

// A chunkReader splits chunks at their marks, and notices what is missing.
type chunkReader struct {
	// attempt, if not 0, is the only one that is read.
	attempt int
	emit    func(Output) error
	// offsets holds how far each run has been read.
	offsets map[output.Run]int64
	// skip counts the lines still to pass over.
	skip int64
}

func newChunkReader(attempt int, emit func(Output) error) *chunkReader {
	return &chunkReader{attempt: attempt, emit: emit, offsets: map[output.Run]int64{}}
}

func (r *chunkReader) handle(_ uint64, message jetstream.Msg) error {
	chunk, err := output.Parse(message.Subject(), message.Headers(), message.Data())
	if err != nil || !r.wants(chunk) {
		return err
	}
	return r.read(chunk)
}

func (r *chunkReader) wants(chunk output.Chunk) bool {
	return r.attempt == 0 || chunk.Run.Attempt == r.attempt
}

func (r *chunkReader) read(chunk output.Chunk) error {
	size, offset := int64(len(chunk.Data)), r.offsets[chunk.Run]
	r.offsets[chunk.Run] = max(offset, chunk.Offset+size)
	var piece Output
	if r.skip == 0 {
		piece.Cut = max(chunk.Offset-offset, 0)
	}
	// An agent that missed an acknowledgement sends the same bytes again.
	start := int(min(max(offset-chunk.Offset, 0), size))
	for ; r.skip > 0; r.skip-- {
		end := bytes.IndexByte(chunk.Data[start:], '\n')
		if end < 0 {
			return nil
		}
		start += end + 1
	}
	for _, mark := range append(chunk.Marks, output.Mark{Index: len(chunk.Data)}) {
		if end := min(mark.Index, len(chunk.Data)); end > start {
			piece.Data, start = chunk.Data[start:end], end
			if err := r.emit(piece); err != nil {
				return err
			}
			piece.Cut = 0
		}
		piece.Stderr, piece.Time = mark.Stderr, mark.Time
	}
	if piece.Cut > 0 {
		return r.emit(piece)
	}
	return nil
}

// A place is where a chunk begins.
type place struct {
	seq uint64
	run output.Run
	// offset is how far the run had been read, and newlines how many had been seen.
	offset, newlines int64
}

// seekTail sets the reader and its stream to the start of the last lines. It
// reads everything once to count them, and keeps places rather than text.
func (r *chunkReader) seekTail(ctx context.Context, stream *cursor, lines int64) error {
	var places []place
	var newlines int64
	var unfinished bool
	counter := newChunkReader(r.attempt, func(piece Output) error {
		if len(piece.Data) > 0 {
			newlines += int64(bytes.Count(piece.Data, []byte{'\n'}))
			unfinished = piece.Data[len(piece.Data)-1] != '\n'
		}
		return nil
	})
	scan := *stream
	scan.handle = func(seq uint64, message jetstream.Msg) error {
		chunk, err := output.Parse(message.Subject(), message.Headers(), message.Data())
		if err != nil || !r.wants(chunk) {
			return err
		}
		for len(places) > 1 && newlines-places[1].newlines > lines {
			places = places[1:]
		}
		places = append(places, place{seq: seq, run: chunk.Run, offset: counter.offsets[chunk.Run], newlines: newlines})
		return counter.read(chunk)
	}
	if err := scan.drain(ctx); err != nil || len(places) == 0 {
		return err
	}
	total := newlines
	if unfinished {
		total++
	}
	from := places[0]
	stream.last, r.offsets[from.run], r.skip = from.seq-1, from.offset, max(total-from.newlines-lines, 0)
	return nil
}
