package files

import (
	"context"
	"io"
	"iter"

	"github.com/cellactor/cellactor/events"
)

// Range reads a part of a tree's contents, which are its files joined in the order of List. It fetches only the blobs of
// that part, and does so until ctx ends.
func (r Remote) Range(ctx context.Context, tree events.Tree, offset, size int64) (io.Reader, error) {
	top, err := r.root(ctx, tree)
	if err != nil {
		return nil, err
	}
	var blobs []Blob
	var start, end int64
	for blob, err := range r.listed(ctx, tree, top) {
		if err != nil {
			return nil, err
		}
		end += int64(blob.Size)
		if end <= offset {
			start = end
		} else {
			blobs = append(blobs, blob)
		}
		if end >= offset+size {
			break
		}
	}
	content := r.stream(ctx, tree, each(blobs))
	if _, err := io.CopyN(io.Discard, content, offset-start); err != nil {
		return nil, err
	}
	return io.LimitReader(content, size), nil
}

func each(blobs []Blob) iter.Seq2[Blob, error] {
	return func(yield func(Blob, error) bool) {
		for _, blob := range blobs {
			if !yield(blob, nil) {
				return
			}
		}
	}
}
