package cell

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/cellactor/cellactor/internal/cell/kubelet"
)

const (
	// maxBehindBytes is how far an attached user may fall behind before output is skipped.
	maxBehindBytes = 4 << 20
	// pieceCost is what a piece takes beside its data.
	pieceCost = 64
)

// An audience is those attached to a run. It also keeps the end of the output,
// for the termination message. The zero audience is ready for use.
type audience struct {
	changed bell

	mu        sync.Mutex
	listeners map[*listener]struct{}
	tail      []byte
	dismissed bool
	exitCode  int
}

type listener struct {
	queue  []piece
	behind int
}

// A piece is some output, or the count of bytes that were skipped in its place.
type piece struct {
	data    []byte
	stderr  bool
	skipped int
}

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

// stream takes one of the run's streams, and never blocks.
func (a *audience) stream(stderr bool) io.Writer {
	return writerFunc(func(data []byte) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.tail = append(a.tail, last(data, kubelet.MessageOutputBytes)...)
		a.tail = append(a.tail[:0], last(a.tail, kubelet.MessageOutputBytes)...)
		for l := range a.listeners {
			l.add(data, stderr)
		}
		a.changed.ring()
	})
}

func last(data []byte, count int) []byte { return data[max(len(data)-count, 0):] }

func (l *listener) add(data []byte, stderr bool) {
	switch {
	case l.behind < maxBehindBytes:
		l.queue = append(l.queue, piece{data: bytes.Clone(data), stderr: stderr})
	case l.queue[len(l.queue)-1].skipped == 0:
		l.queue, data = append(l.queue, piece{stderr: true, skipped: len(data)}), nil
	default:
		l.queue[len(l.queue)-1].skipped += len(data)
		return
	}
	l.behind += len(data) + pieceCost
}

// dismiss follows the last of the output, and gives its end.
func (a *audience) dismiss(exitCode int) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.dismissed, a.exitCode = true, exitCode
	a.changed.ring()
	return a.tail
}

// join collects the output from now on, until leave.
func (a *audience) join() *listener {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.listeners == nil {
		a.listeners = map[*listener]struct{}{}
	}
	l := &listener{}
	a.listeners[l] = struct{}{}
	return l
}

func (a *audience) leave(l *listener) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.listeners, l)
}

// play writes what l collects, and gives the run's exit code.
func (a *audience) play(ctx context.Context, l *listener, stdout, stderr io.Writer) (int, error) {
	for ctx.Err() == nil {
		changed := a.changed.rung()
		next, found, dismissed := a.take(l)
		switch {
		case found:
			if err := next.write(stdout, stderr); err != nil {
				return 0, err
			}
		case dismissed:
			return a.exitCode, nil
		default:
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
	return 0, ctx.Err()
}

func (a *audience) take(l *listener) (next piece, found, dismissed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if found = len(l.queue) > 0; found {
		next, l.queue[0] = l.queue[0], piece{}
		l.queue, l.behind = l.queue[1:], l.behind-len(next.data)-pieceCost
	}
	return next, found, a.dismissed
}

func (p piece) write(stdout, stderr io.Writer) (err error) {
	switch {
	case p.skipped > 0:
		_, err = fmt.Fprintf(stderr, "\r\n[cellactor: skipped %d bytes of output that came faster than this session took them]\r\n", p.skipped)
	case p.stderr:
		_, err = stderr.Write(p.data)
	default:
		_, err = stdout.Write(p.data)
	}
	return err
}
