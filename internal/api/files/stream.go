package files

import (
	"context"
	"io"
	"iter"

	"github.com/cellactor/cellactor/events"
)

// A batch is some blobs' bytes, or why they cannot be had.
type batch struct {
	data []byte
	err  error
}

// A stream reads blobs one after another, and fetches a few batches ahead.
type stream struct {
	ctx     context.Context
	ahead   chan chan batch
	current batch
}

// stream fetches until ctx ends or the blobs do.
func (r Remote) stream(ctx context.Context, tree events.Tree, blobs iter.Seq2[Blob, error]) io.Reader {
	s := &stream{ctx: ctx, ahead: make(chan chan batch, inFlight-1)}
	start := func(next []Blob, err error) bool {
		result := make(chan batch, 1)
		select {
		case s.ahead <- result:
		case <-ctx.Done():
			return false
		}
		if err != nil {
			result <- batch{err: err}
			return false
		}
		go func() {
			data, err := r.fetch(ctx, tree, next)
			result <- batch{data, err}
		}()
		return true
	}
	go func() {
		for next, err := range batches(blobs) {
			if !start(next, err) {
				return
			}
		}
		start(nil, io.EOF)
	}()
	return s
}

// batches puts as many blobs together as one request takes.
func batches(blobs iter.Seq2[Blob, error]) iter.Seq2[[]Blob, error] {
	return func(yield func([]Blob, error) bool) {
		var next []Blob
		for blob, err := range blobs {
			if err != nil {
				yield(nil, err)
				return
			}
			if len(next) == MaxBatch || sizeOf(next)+blob.Size > MaxBlob {
				if !yield(next, nil) {
					return
				}
				next = nil
			}
			next = append(next, blob)
		}
		if len(next) > 0 {
			yield(next, nil)
		}
	}
}

func (s *stream) Read(buffer []byte) (int, error) {
	for len(s.current.data) == 0 && s.current.err == nil {
		select {
		case result := <-s.ahead:
			s.current = <-result
		case <-s.ctx.Done():
			s.current.err = s.ctx.Err()
		}
	}
	n := copy(buffer, s.current.data)
	s.current.data = s.current.data[n:]
	return n, s.current.err
}
