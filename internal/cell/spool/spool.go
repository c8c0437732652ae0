// Package spool keeps a container's output on disk until it has been stored, so
// that the container never waits for the controller.
package spool

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/cellactor/cellactor/internal/output"
)

// DefaultLimit is how much of one container's output may wait.
const DefaultLimit = 128 << 20

const (
	// segments is how many files a full spool has. The oldest goes as a whole.
	segments  = 32
	readBytes = 64 << 10
)

// A Position counts the bytes that a spool has ever held.
type Position int64

// A Spool is a bounded queue of one container's output, over all of its runs.
type Spool struct {
	dir   string
	limit Position
	log   *slog.Logger

	mu    sync.Mutex
	files []*segment
	// Before sent, all is stored or dropped. From there to end, it waits.
	sent, end Position
	// run and offset say where the next read belongs.
	run     int
	offset  int64
	failing bool
	changed chan struct{}
}

// A segment is a file without a name, which holds [start, end).
type segment struct {
	*os.File
	start, end Position
}

// New makes a spool that keeps up to limit bytes in dir.
func New(dir string, limit int64, log *slog.Logger) *Spool {
	return &Spool{dir: dir, limit: Position(limit), log: log, changed: make(chan struct{})}
}

// Fill copies one stream of a run until it ends. Runs must not overlap.
func (s *Spool) Fill(run int, stream io.Reader, stderr bool) {
	buffer := make([]byte, readBytes)
	for {
		n, err := stream.Read(buffer)
		if n > 0 {
			s.add(run, buffer[:n], stderr)
		}
		if err != nil {
			return
		}
	}
}

func (s *Spool) add(run int, data []byte, stderr bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if run != s.run {
		s.run, s.offset = run, 0
	}
	err := s.write(header{Run: int32(run), Length: int32(len(data)), Offset: s.offset, Nanos: time.Now().UnixNano(), Stderr: stderr}, data)
	if err != nil && !s.failing {
		s.log.Error("dropping output that cannot be kept", "error", err)
	}
	s.failing = err != nil
	s.offset += int64(len(data))
	for len(s.files) > 1 && s.end-s.files[0].start > s.limit {
		s.dropOldest()
	}
	s.announce()
}

func (s *Spool) write(h header, data []byte) error {
	if n := len(s.files); n == 0 || s.end-s.files[n-1].start >= s.limit/segments {
		file, err := os.CreateTemp(s.dir, "output")
		if err != nil {
			return err
		}
		if err := os.Remove(file.Name()); err != nil {
			return errors.Join(err, file.Close())
		}
		s.files = append(s.files, &segment{file, s.end, s.end})
	}
	record, err := binary.Append(make([]byte, 0, headerBytes+len(data)), binary.LittleEndian, h)
	if err != nil {
		return err
	}
	last := s.files[len(s.files)-1]
	n, err := last.WriteAt(append(record, data...), int64(last.end-last.start))
	if err != nil {
		return err
	}
	s.end += Position(n)
	last.end = s.end
	return nil
}

func (s *Spool) dropOldest() {
	s.files[0].Close()
	s.files = s.files[1:]
}

// Ship hands each chunk to store, in order, until ctx ends or store fails. Of a
// chunk's identity it fills in only the run's number.
func (s *Spool) Ship(ctx context.Context, store func(output.Chunk) error) {
	for s.await(ctx, func() bool { return s.sent < s.end }) == nil {
		chunk, next := s.peek()
		if len(chunk.Data) > 0 && store(chunk) != nil {
			return
		}
		s.mu.Lock()
		s.sent = next
		s.announce()
		s.mu.Unlock()
	}
}

// peek gives the oldest chunk that waits, and the position after it.
func (s *Spool) peek() (output.Chunk, Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.files) > 1 && s.files[0].end <= s.sent {
		s.dropOldest()
	}
	oldest := s.files[0]
	from := max(s.sent, oldest.start)
	records := make([]byte, min(int(oldest.end-from), output.MaxChunkBytes+output.MaxChunkMarks*headerBytes))
	if _, err := oldest.ReadAt(records, int64(from-oldest.start)); err != nil {
		s.log.Error("dropping output that cannot be read back", "error", err)
		return output.Chunk{}, oldest.end
	}
	chunk, used := coalesce(records)
	return chunk, from + Position(used)
}

// End is the position after all that has been read so far.
func (s *Spool) End() Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end
}

// Shipped waits until nothing before the position is left to store.
func (s *Spool) Shipped(ctx context.Context, position Position) error {
	return s.await(ctx, func() bool { return s.sent >= position })
}

// Close frees the disk. Fill and Ship must have returned.
func (s *Spool) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.files) > 0 {
		s.dropOldest()
	}
}

func (s *Spool) await(ctx context.Context, holds func() bool) error {
	for {
		s.mu.Lock()
		done, changed := holds(), s.changed
		s.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Spool) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}
