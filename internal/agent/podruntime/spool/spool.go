// Package spool keeps a container's output on disk until it has been stored, so
// that the container never waits for the controller. On a full disk it keeps the
// newest output in memory.
package spool

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/system/bell"
	"github.com/cellactor/cellactor/internal/system/disk"
)

// MaxPiece is the most that one Add takes.
const MaxPiece = 64 << 10

// DefaultLimit is how much of one container's output may wait.
const DefaultLimit = 128 << 20

const (
	// segments is how many files a full spool has. The oldest goes as a whole.
	segments  = 32
	tailBytes = 256
	// Output waits in memory, up to memoryLimit, unless the disk has leastRoom above its threshold.
	memoryLimit = 8 << 20
	leastRoom   = 4 << 20
)

// A Position counts the bytes that a spool has ever held.
type Position int64

// A Spool is a bounded queue of one container's output, over all of its runs.
type Spool struct {
	dir   string
	limit Position
	log   *slog.Logger

	mu       sync.Mutex
	segments []*segment
	// Before sent, all is stored or dropped. From there to end, it waits.
	sent, end Position
	// tails has the last bytes of each run that may not be stored whole yet.
	tails []output.Chunk
	// dropped is why waiting output was last dropped.
	dropped output.Cause
	failing bool
	changed bell.Bell
}

// New makes a spool that keeps up to limit bytes in dir.
func New(dir string, limit int64, log *slog.Logger) *Spool {
	return &Spool{dir: dir, limit: Position(limit), log: log}
}

// Add takes up to MaxPiece bytes of one stream of a run. Runs must not overlap.
func (s *Spool) Add(run int, data []byte, stderr bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.tails) == 0 || s.tails[len(s.tails)-1].Run.Number != run {
		s.tails = append(s.tails, output.Chunk{Run: output.Run{Number: run}})
	}
	tail, now := &s.tails[len(s.tails)-1], time.Now()
	offset := endOf(*tail)
	// It fails only for a type without a fixed size.
	record, _ := binary.Append(make([]byte, 0, headerBytes+len(data)), binary.LittleEndian,
		header{Run: int32(run), Length: int32(len(data)), Offset: offset, Nanos: now.UnixNano(), Stderr: stderr})
	record = append(record, data...)
	err := s.writeToDisk(record)
	if err != nil {
		if !s.failing {
			s.log.Warn("output waits in memory, where little of it fits", "reason", err)
		}
		s.writeToMemory(record)
	}
	s.failing = err != nil
	s.end += Position(len(record))

	kept := min(len(data), tailBytes)
	tail.Offset, tail.Data = offset+int64(len(data)-kept), append(tail.Data[:0], data[len(data)-kept:]...)
	tail.Marks = append(tail.Marks[:0], output.Mark{Time: now.UTC(), Stderr: stderr})
	for len(s.segments) > 1 && s.end-s.segments[0].start > s.limit {
		s.discard(0, output.NodeBacklog)
	}
	s.changed.Ring()
}

func endOf(chunk output.Chunk) int64 { return chunk.Offset + int64(len(chunk.Data)) }

func (s *Spool) last() *segment {
	if len(s.segments) == 0 {
		return nil
	}
	return s.segments[len(s.segments)-1]
}

func (s *Spool) writeToDisk(record []byte) error {
	space, err := disk.Stat(s.dir)
	if err != nil {
		return err
	}
	if space.RoomForNew() < leastRoom || space.ShortOfInodes() {
		return errors.New("the disk is nearly full")
	}
	if last := s.last(); last != nil && last.file != nil && last.size() < s.limit/segments {
		return last.append(record)
	}
	next, err := newFileSegment(s.dir, s.end)
	if err != nil {
		return err
	}
	if err := next.append(record); err != nil {
		next.close()
		return err
	}
	s.segments = append(s.segments, next)
	return nil
}

func (s *Spool) writeToMemory(record []byte) {
	if last := s.last(); last == nil || last.file != nil || last.size() >= memoryLimit/segments {
		s.segments = append(s.segments, &segment{start: s.end, end: s.end})
	}
	_ = s.last().append(record) // only a file can fail
	var inMemory Position
	for i := len(s.segments) - 1; i >= 0; i-- {
		if s.segments[i].file != nil {
			continue
		}
		inMemory += s.segments[i].size()
		if inMemory > memoryLimit {
			s.discard(i, output.NodeDisk)
		}
	}
}

// discard drops a segment that may not have been stored.
func (s *Spool) discard(index int, cause output.Cause) {
	if s.segments[index].end > s.sent {
		s.dropped = cause
	}
	s.drop(index)
}

func (s *Spool) drop(index int) {
	s.segments[index].close()
	s.segments = slices.Delete(s.segments, index, index+1)
}

// Ship hands each chunk to store, in order, until ctx ends or store fails. Of a
// chunk's identity it fills in only the run's number. A marker comes before each gap.
func (s *Spool) Ship(ctx context.Context, store func(output.Chunk) error) {
	// stored has the offset that each run's chunks have reached.
	stored := map[int]int64{}
	send := func(chunk output.Chunk) error {
		if reached := stored[chunk.Run.Number]; chunk.Offset > reached {
			if err := store(output.Chunk{Run: chunk.Run, Offset: reached, Lost: s.cause()}); err != nil {
				return err
			}
		}
		stored[chunk.Run.Number] = endOf(chunk)
		return store(chunk)
	}
	for s.await(ctx, func() bool { return s.sent < s.end }) == nil {
		chunk, next := s.peek()
		// If the end of an earlier run was dropped, its last bytes show a reader the gap.
		for _, tail := range s.takeTailsBefore(chunk.Run.Number) {
			if stored[tail.Run.Number] <= tail.Offset && send(tail) != nil {
				return
			}
			delete(stored, tail.Run.Number)
		}
		if len(chunk.Data) > 0 && send(chunk) != nil {
			return
		}
		s.mu.Lock()
		s.sent = next
		s.changed.Ring()
		s.mu.Unlock()
	}
}

func (s *Spool) cause() output.Cause {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dropped
}

func (s *Spool) takeTailsBefore(run int) (tails []output.Chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.tails) > 1 && s.tails[0].Run.Number < run {
		tails, s.tails = append(tails, s.tails[0]), s.tails[1:]
	}
	return tails
}

// peek gives the oldest chunk that waits, and the position after it.
func (s *Spool) peek() (output.Chunk, Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.segments) > 1 && s.segments[0].end <= s.sent {
		s.drop(0)
	}
	oldest := s.segments[0]
	from := max(s.sent, oldest.start)
	records := make([]byte, min(int(oldest.end-from), output.MaxChunkBytes+output.MaxChunkMarks*headerBytes))
	if err := oldest.read(records, from); err != nil {
		s.log.Error("dropping output that cannot be read back", "error", err)
		s.dropped = output.NodeDisk
		if len(s.segments) > 1 {
			return output.Chunk{}, oldest.end
		}
		tail := s.tails[len(s.tails)-1] // No later chunk would show the gap.
		tail.Data, tail.Marks = slices.Clone(tail.Data), slices.Clone(tail.Marks)
		return tail, oldest.end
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

// Close frees the disk. Add and Ship must have returned.
func (s *Spool) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.segments) > 0 {
		s.drop(0)
	}
}

func (s *Spool) await(ctx context.Context, holds func() bool) error {
	return s.changed.Until(ctx, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return holds()
	})
}
