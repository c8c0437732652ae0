// Package store keeps the controller's archives, and answers questions about them.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
	"github.com/cellactor/cellactor/internal/system/objects"
	"github.com/cellactor/cellactor/internal/system/streams"
)

// Bucket is the object store that holds the archives.
const Bucket = "CELL_ARCHIVES"

const (
	// pageBytes bounds a page of a file. A search stops at half of it, which leaves room for the largest commit.
	pageBytes = 1 << 20
	// One search opens and skips at most these numbers of frames, so that it is answered soon.
	maxOpened, maxPassed = 16, 512
	// maxSearches bounds the memory of the frames that are open.
	maxSearches = 4
)

var errPageFull = errors.New("the page is full")

// A Store is the controller's archives.
type Store struct {
	*objects.Bucket
	searches chan struct{}

	mu sync.Mutex
	// contents has those of the archives that have been read by sequence.
	contents map[string]codec.Contents
}

// Open makes the bucket on first use.
func Open(ctx context.Context, js jetstream.JetStream, replicas int) (*Store, error) {
	bucket, err := objects.Open(ctx, js, Bucket, "The archives of cellactor's event log", replicas)
	return &Store{Bucket: bucket, searches: make(chan struct{}, maxSearches), contents: map[string]codec.Contents{}}, err
}

// Write stores the records that follow a checkpoint, and reads them back. accept may change the
// archive's description, or refuse it, in which case nothing is kept.
func (s *Store) Write(
	ctx context.Context, after checkpoint.Checkpoint, records iter.Seq2[events.Record, error], accept func(*events.ArchiveWritten) error,
) (written events.ArchiveWritten, err error) {
	encoded, pipe := io.Pipe()
	done := make(chan struct{})
	var end checkpoint.Checkpoint
	go func() {
		defer close(done)
		var err error
		if end, err = codec.Encode(pipe, after, records); err == nil && end == after {
			err = fmt.Errorf("commit %d is missing from the log", after.Seq+1)
		}
		pipe.CloseWithError(err)
	}()
	err = s.Put(ctx, encoded, func(stored *io.SectionReader) (string, error) {
		<-done
		if err := (codec.Span{Start: after, End: end}).Check(stored); err != nil {
			return "", fmt.Errorf("the archive does not read back as it was written: %w", err)
		}
		written = codec.Describe(after, end)
		err := accept(&written)
		return written.File, err
	})
	encoded.Close()
	<-done
	return written, err
}

// TakeIn stores a file, if it is the span's archive.
func (s *Store) TakeIn(ctx context.Context, span codec.Span, file io.Reader) error {
	return s.Put(ctx, file, func(stored *io.SectionReader) (string, error) { return span.File, span.Check(stored) })
}

// Check reads an archive back.
func (s *Store) Check(ctx context.Context, span codec.Span) error {
	file, err := s.Get(ctx, span.File)
	if err != nil {
		return err
	}
	return span.Check(file)
}

// Stat answers commands.GetArchive. It reads the first and the last byte, which shows a store that is cut short.
func (s *Store) Stat(ctx context.Context, query commands.ArchiveFile) (commands.ArchiveSize, error) {
	file, err := s.Get(ctx, query.File)
	if err != nil {
		return commands.ArchiveSize{}, refusalFor(query.File, err)
	}
	_, err = file.ReadAt(make([]byte, 1), file.Size()-1)
	return commands.ArchiveSize{Bytes: file.Size()}, refusalFor(query.File, err)
}

// Read answers commands.ReadArchive.
func (s *Store) Read(ctx context.Context, query commands.ArchiveRange) (page commands.ArchivePage, err error) {
	file, err := s.Get(ctx, query.File)
	if err == nil && query.After > 0 {
		var contents codec.Contents
		contents, err = s.contentsOf(query.File, file)
		query.Offset = contents.OffsetOf(query.After + 1)
	}
	if err == nil {
		page.Data, err = io.ReadAll(io.NewSectionReader(file, query.Offset, pageBytes))
	}
	if err != nil {
		return page, refusalFor(query.File, err)
	}
	page.Offset = query.Offset + int64(len(page.Data))
	page.Done = page.Offset >= file.Size()
	return page, nil
}

// Search answers commands.SearchArchive.
func (s *Store) Search(ctx context.Context, query commands.ArchiveSearch) (page commands.ArchivePage, err error) {
	err = s.inTurn(ctx, query.File, func(file *io.SectionReader) error {
		page, err = search(file, query)
		return err
	})
	return page, err
}

// Pick visits the records at some rising sequences of one archive, for as long as visit reports true.
func (s *Store) Pick(ctx context.Context, name string, sequences []uint64, visit func(events.Record) bool) error {
	return s.inTurn(ctx, name, func(file *io.SectionReader) error {
		contents, err := s.contentsOf(name, file)
		if err != nil {
			return err
		}
		return contents.Pick(file, sequences, visit)
	})
}

func (s *Store) inTurn(ctx context.Context, name string, read func(*io.SectionReader) error) error {
	select {
	case s.searches <- struct{}{}:
		defer func() { <-s.searches }()
	case <-ctx.Done():
		return refusalFor(name, ctx.Err())
	}
	file, err := s.Get(ctx, name)
	if err == nil {
		err = read(file)
	}
	return refusalFor(name, err)
}

// contentsOf reads an archive's contents once. They take 16 bytes for each MiB of commits.
func (s *Store) contentsOf(name string, file *io.SectionReader) (codec.Contents, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A file that was given back may have been compressed otherwise.
	if contents, known := s.contents[name]; known && contents.Size == file.Size() {
		return contents, nil
	}
	contents, err := codec.ReadContents(io.NewSectionReader(file, 0, file.Size()))
	if err == nil {
		s.contents[name] = contents
	}
	return contents, err
}

func search(file io.ReadSeeker, query commands.ArchiveSearch) (commands.ArchivePage, error) {
	page := commands.ArchivePage{Offset: query.Offset, After: query.After}
	if _, err := file.Seek(query.Offset, io.SeekStart); err != nil {
		return page, err
	}
	frames, err := codec.NewReader(file, events.Key{Kind: events.Kind(query.Kind), Namespace: query.Namespace, Name: query.Name})
	if err != nil {
		return page, err
	}
	defer frames.Close()
	for passed := 0; passed < maxPassed && frames.Opened < maxOpened; passed++ {
		through, err := frames.Next(page.After, func(record events.Record) error {
			if len(page.Data) >= pageBytes/2 {
				return errPageFull
			}
			page.Data = codec.AppendLine(page.Data, record)
			page.After = record.Seq
			return nil
		})
		page.Done = errors.Is(err, io.EOF)
		if page.Done || errors.Is(err, errPageFull) {
			return page, nil
		}
		if err != nil {
			return page, err
		}
		page.After = max(page.After, through)
		if page.Offset, err = file.Seek(0, io.SeekCurrent); err != nil {
			return page, err
		}
	}
	return page, nil
}

// refusalFor gives Unavailable only for a transient error, so that a reader does not keep retrying a damaged archive.
func refusalFor(file string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return commands.Refuse(commands.NotFound, "the controller does not have the archive %s", file)
	case streams.IsRetryable(err):
		return commands.Refuse(commands.Unavailable, "the archive %s: %v", file, err)
	}
	return commands.Refuse(commands.Internal, "%v", err)
}
