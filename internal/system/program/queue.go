package program

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// maxQueuedBytes bounds the lines that wait. As much again may be on its way out.
const maxQueuedBytes = 1 << 20

// A lineQueue is a writer that never blocks. Each Write is one line. When the queue is full,
// lines are dropped, and their number is told in their place.
type lineQueue struct {
	out         io.Writer
	tellDropped func(lines int)
	allDropped  atomic.Int64

	mu    sync.Mutex
	lines [][]byte
	bytes int
	// dropped counts those that came after lines.
	dropped int
	// idle is set while a goroutine is writing, and is closed when that has nothing left.
	idle chan struct{}
}

func newLineQueue(out io.Writer, tellDropped func(lines int)) *lineQueue {
	return &lineQueue{out: out, tellDropped: tellDropped}
}

func (q *lineQueue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes >= maxQueuedBytes {
		q.dropped++
		q.allDropped.Add(1)
		return len(line), nil
	}
	q.lines = append(q.lines, bytes.Clone(line))
	q.bytes += len(line)
	if q.idle == nil {
		q.idle = make(chan struct{})
		go q.drain()
	}
	return len(line), nil
}

func (q *lineQueue) drain() {
	for lines, dropped := q.take(); len(lines) > 0; lines, dropped = q.take() {
		// A short write to a pipe stays whole, even if other processes share the pipe.
		for _, line := range lines {
			_, _ = q.out.Write(line) // There is nowhere to report a failure.
		}
		if dropped > 0 {
			q.tellDropped(dropped)
		}
	}
}

func (q *lineQueue) take() (lines [][]byte, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines, dropped = q.lines, q.dropped
	q.lines, q.bytes, q.dropped = nil, 0, 0
	if len(lines) == 0 {
		close(q.idle)
		q.idle = nil
	}
	return lines, dropped
}

func (q *lineQueue) flush(timeout time.Duration) {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-time.After(timeout):
	}
}
