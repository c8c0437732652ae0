package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cellactor/cellactor/internal/engine/backoff"
)

// A download is a blob on its way. What has arrived stays in its file after a failure, for the next pull to go on from.
type download struct {
	store store
	// open and pause are a resumingReader's.
	open  func(offset int64) (io.ReadCloser, error)
	pause func(failures int) bool
	blob  v1.Descriptor
	file  *os.File
}

// A diskError is a failure on this side, which no retry and no other source would mend.
type diskError struct{ error }

func (e diskError) Unwrap() error { return e.error }

var errOvertaken = errors.New("the blob has arrived from elsewhere")

func (s store) download(ctx context.Context, from *source, blob v1.Descriptor) error {
	d := download{store: s, blob: blob}
	d.open = func(offset int64) (io.ReadCloser, error) { return from.openBlob(ctx, blob, offset) }
	d.pause = func(failures int) bool { return backoff.Sleep(ctx, from.backoff.Delay(failures, blob.Digest.Hex)) }
	return d.run(ctx, from.named.Name())
}

// run has a file and a lock for each repository, so that a slow registry holds up only its own images.
func (d download) run(ctx context.Context, repository string) error {
	s := d.store
	path, partial := s.blobPath(d.blob.Digest), s.partialPath(repository, d.blob.Digest)
	if err := s.hold(ctx, keyOf(path)); err != nil {
		return err
	}
	defer func() {
		// No sweep would find this lock, and whoever gets it from now on has nothing to do.
		if exists(path) {
			_ = os.Remove(s.lockPath(keyOf(partial)))
		}
	}()
	return s.unless(ctx, keyOf(partial), func() bool { return exists(path) }, func() error {
		file, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		defer file.Close()
		d.file = file
		resumed := sizeOf(file.Name()) > 0
		err = d.complete(ctx)
		// A crash, or another registry, may have left wrong bytes.
		if resumed && errors.Is(err, errWrongDigest) {
			if err = file.Truncate(0); err == nil {
				err = d.complete(ctx)
			}
		}
		if err == nil {
			return os.Rename(file.Name(), path)
		}
		if exists(path) {
			_ = os.Remove(file.Name()) // A trim removes what is left.
			return nil
		}
		if isLocal(err) || errors.Is(err, errWrongDigest) || sizeOf(file.Name()) == 0 {
			_ = os.Remove(file.Name()) // A trim removes what is left.
		}
		return err
	})
}

func isLocal(err error) bool {
	_, is := errors.AsType[diskError](err)
	return is || errors.Is(err, ErrNoRoom)
}

// complete adds what the file lacks, and verifies the whole.
func (d download) complete(ctx context.Context) error {
	have := sizeOf(d.file.Name())
	rest := &resumingReader{open: d.open, pause: d.pause, offset: have, size: d.blob.Size}
	defer rest.close()
	whole := io.MultiReader(io.NewSectionReader(d.file, 0, have), io.TeeReader(d.store.withRoom(ctx, rest), d))
	if err := verify(ctx, whole, d.blob.Digest, func(r io.Reader) error {
		// This hides io.Discard's ReadFrom, whose small reads would each cost a write and a look at the disk.
		_, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, r, make([]byte, 32<<10))
		return err
	}); err != nil {
		return err
	}
	if err := d.file.Sync(); err != nil {
		return diskError{err}
	}
	return nil
}

func (d download) Write(p []byte) (int, error) {
	if exists(d.store.blobPath(d.blob.Digest)) {
		return 0, errOvertaken
	}
	n, err := d.file.Write(p)
	if err != nil {
		return n, diskError{err}
	}
	return n, nil
}

// A resumingReader reads up to size, and opens its content again wherever that was cut.
type resumingReader struct {
	open func(offset int64) (io.ReadCloser, error)
	// pause reports whether to go on.
	pause        func(failures int) bool
	offset, size int64

	body io.ReadCloser
	// openedAt is the offset of the last try, and failures counts the tries in a row that brought nothing.
	openedAt int64
	failures int
}

func (r *resumingReader) Read(p []byte) (int, error) {
	for r.offset < r.size {
		n, err := r.try(p[:min(int64(len(p)), r.size-r.offset)])
		r.offset += int64(n)
		if err == nil {
			return n, nil
		}
		r.close()
		if r.offset > r.openedAt {
			r.failures = 0
			return n, nil
		}
		r.failures++
		// The transport has already repeated a request that was answered.
		isFinal := statusOf(err) != 0 || RetryAfter(err) > 0 || errors.Is(err, errRefused)
		if isFinal || r.failures == maxTries || !r.pause(r.failures) {
			return 0, fmt.Errorf("stopped at byte %d of %d: %w", r.offset, r.size, err)
		}
	}
	return 0, io.EOF
}

func (r *resumingReader) try(p []byte) (n int, err error) {
	if r.body == nil {
		r.openedAt = r.offset
		if r.body, err = r.open(r.offset); err != nil {
			return 0, err
		}
	}
	return r.body.Read(p)
}

func (r *resumingReader) close() {
	if r.body != nil {
		r.body.Close()
		r.body = nil
	}
}
