package objects

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrDamaged says that the store has lost a part of a file.
var ErrDamaged = errors.New("the store is damaged, and has lost a part of it")

func damageIf(err error) error {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return ErrDamaged
	}
	return err
}

// A reader reads anywhere in a file. Its chunks follow each other in the stream, since
// a bucket takes one write at a time; a file whose chunks do not is refused by Put.
type reader struct {
	ctx     context.Context
	bucket  *Bucket
	subject string
	first   uint64

	mu sync.Mutex
	// held is the number of the chunk in data.
	held int64
	data []byte
}

// ReadAt implements io.ReaderAt, within the file's size.
func (r *reader) ReadAt(into []byte, offset int64) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n < len(into) {
		at := offset + int64(n)
		if err := r.load(at / chunkBytes); err != nil {
			return n, err
		}
		if at%chunkBytes >= int64(len(r.data)) {
			return n, io.ErrUnexpectedEOF
		}
		n += copy(into[n:], r.data[at%chunkBytes:])
	}
	return n, nil
}

func (r *reader) load(number int64) error {
	if number == r.held {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.ctx, r.bucket.callLimit)
	defer cancel()
	chunk, err := r.bucket.stream.GetMsg(ctx, r.first+uint64(number))
	if err != nil {
		return damageIf(err)
	}
	if chunk.Subject != r.subject {
		return ErrDamaged
	}
	r.held, r.data = number, chunk.Data
	return nil
}
