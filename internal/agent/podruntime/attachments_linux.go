package podruntime

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/system/bell"
)

const (
	// maxBehindBytes is how far an attached user may fall behind before the container has to wait.
	maxBehindBytes = 256 << 10
	// maxLastBytes has room for all that a process leaves in its pipes. Only children that outlive it can write more.
	maxLastBytes = 4 << 20
	// pieceCost is what a piece takes beside its data.
	pieceCost = 64
)

var errOverrun = errors.New("the container has ended, and its children printed more than the session could hold")

// attachments are the users attached to a run. They also keep the end of the output,
// for the termination message. The zero value is ready for use.
type attachments struct {
	changed bell.Bell

	mu        sync.Mutex
	listeners map[*listener]struct{}
	// offset counts the bytes of both streams so far.
	offset int64
	tail   []byte
	// exited is set when the process has ended, and dismissed when its last output has been added.
	exited, dismissed bool
	exitCode          int
}

type listener struct {
	queue  []piece
	behind int
	// overrun says that output was left out.
	overrun bool
}

type piece struct {
	data   []byte
	stderr bool
}

// add waits until every listener has room for the data. It calls store with the lock held,
// so that the stored output has the two streams in the same order as the listeners do.
func (a *attachments) add(data []byte, stderr bool, store func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.mustWait() {
		changed := a.changed.Rung()
		a.mu.Unlock()
		<-changed
		a.mu.Lock()
	}
	store()
	a.offset += int64(len(data))
	a.tail = append(a.tail, last(data, kubelet.MessageOutputBytes)...)
	a.tail = append(a.tail[:0], last(a.tail, kubelet.MessageOutputBytes)...)
	for l := range a.listeners {
		l.queue = append(l.queue, piece{bytes.Clone(data), stderr})
		l.behind += len(data) + pieceCost
		if l.behind > maxLastBytes {
			l.overrun = true
			delete(a.listeners, l)
		}
	}
	a.changed.Ring()
}

// mustWait is false once the process has ended, so that no reader can keep a pod from finishing.
func (a *attachments) mustWait() bool {
	for l := range a.listeners {
		if l.behind >= maxBehindBytes {
			return !a.exited
		}
	}
	return false
}

func last(data []byte, count int) []byte { return data[max(len(data)-count, 0):] }

// exit says that the process has ended.
func (a *attachments) exit(code int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.exited, a.exitCode = true, code
	a.changed.Ring()
}

// dismiss ends the attachments after the last output, and gives the tail of that output.
func (a *attachments) dismiss() []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.dismissed = true
	a.changed.Ring()
	return a.tail
}

// join collects the output from an offset on, until leave.
func (a *attachments) join() (_ *listener, offset int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.listeners == nil {
		a.listeners = map[*listener]struct{}{}
	}
	l := &listener{}
	a.listeners[l] = struct{}{}
	return l, a.offset
}

func (a *attachments) leave(l *listener) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.listeners, l)
	a.changed.Ring()
}

// play writes what l collects, and gives the run's exit code. That is 0 if l has left a process that still runs.
func (a *attachments) play(ctx context.Context, l *listener, stdout, stderr io.Writer) (code int, err error) {
	for err == nil {
		changed := a.changed.Rung()
		next, over, code := a.take(l)
		switch {
		case over && l.overrun: // It no longer changes once l has left.
			return 0, errOverrun
		case over: // A listener that has left because ctx ended has not had all the output.
			return code, ctx.Err()
		case next.stderr:
			_, err = stderr.Write(next.data)
		case next.data != nil:
			_, err = stdout.Write(next.data)
		default:
			select {
			case <-changed:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	return 0, err
}

// take gives the next piece, or a zero one. over says that no more will come.
func (a *attachments) take(l *listener) (next piece, over bool, code int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(l.queue) == 0 {
		_, listens := a.listeners[l]
		return piece{}, a.dismissed || !listens, a.exitCode
	}
	next, l.queue[0] = l.queue[0], piece{}
	l.queue = l.queue[1:]
	l.behind -= len(next.data) + pieceCost
	a.changed.Ring()
	return next, false, 0
}
