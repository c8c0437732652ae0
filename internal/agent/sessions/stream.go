package sessions

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/api/workload"
)

// A stream buffers at most one message's worth in each direction.
const (
	pieceBytes = 32 << 10
	outPieces  = session.MaxData / pieceBytes
)

var again = session.Response{{Kind: session.Again}}

// A stream is one process, or one connection.
type stream struct {
	life  context.Context
	abort context.CancelFunc
	// in takes the user's writes, and nil for their end.
	in     chan []byte
	stdin  *io.PipeReader
	out    chan session.Frame
	resize chan commands.WindowSize

	reading sync.Mutex
	reads   uint64
	// lastRead is kept until the next read shows that it arrived.
	lastRead session.Response

	writing sync.Mutex
	writes  uint64
}

func newStream(parent context.Context) *stream {
	s := &stream{in: make(chan []byte, 1), out: make(chan session.Frame, outPieces), resize: make(chan commands.WindowSize, 1)}
	s.life, s.abort = context.WithCancel(parent)
	var feed *io.PipeWriter
	s.stdin, feed = io.Pipe()
	context.AfterFunc(s.life, func() { s.stdin.Close() })
	go func() {
		for {
			select {
			case data := <-s.in:
				if data == nil {
					feed.Close()
				}
				_, _ = feed.Write(data) // What a process no longer reads is dropped, as by a pipe.
			case <-s.life.Done():
				return
			}
		}
	}()
	return s
}

func (s *stream) serve(held context.Context, request session.Request) session.Response {
	switch request.Op {
	case session.Read:
		return s.read(held, request.Seq)
	case session.Write:
		return s.write(held, request.Seq, append([]byte{}, request.Data...))
	case session.CloseWrite:
		return s.write(held, request.Seq, nil)
	case session.Resize:
		for {
			select {
			case s.resize <- request.Size:
				return nil
			case <-s.resize: // Only the latest size matters.
			}
		}
	}
	return failure(fmt.Errorf("the cell does not know the operation %q", request.Op))
}

func (s *stream) read(held context.Context, seq uint64) session.Response {
	s.reading.Lock()
	defer s.reading.Unlock()
	switch seq {
	case s.reads:
		return s.lastRead
	case s.reads + 1:
	default:
		return failure(errors.New("a read is out of order"))
	}
	var frames session.Response
	select {
	case frame := <-s.out:
		frames = append(frames, frame)
	case <-held.Done():
		return again
	}
	for len(frames) < outPieces && len(s.out) > 0 {
		frames = append(frames, <-s.out)
	}
	s.reads, s.lastRead = seq, frames
	return frames
}

func (s *stream) write(held context.Context, seq uint64, data []byte) session.Response {
	s.writing.Lock()
	defer s.writing.Unlock()
	switch {
	case seq <= s.writes:
		return nil
	case seq > s.writes+1:
		return failure(errors.New("a write is out of order"))
	}
	select {
	case s.in <- data:
		s.writes = seq
		return nil
	case <-held.Done():
		return again
	}
}

func (s *stream) send(kind session.Kind, data []byte) error {
	select {
	case s.out <- session.Frame{Kind: kind, Data: data}:
		return nil
	case <-s.life.Done():
		return io.ErrClosedPipe
	}
}

// A frameWriter blocks while the user is behind.
type frameWriter struct {
	*stream
	kind session.Kind
}

func (w frameWriter) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, pieceBytes) {
		if err := w.send(w.kind, slices.Clone(piece)); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (s *stream) finish(code int, err error) {
	s.stdin.Close()
	last := session.Frame{Kind: session.Exit, Data: strconv.AppendInt(nil, int64(code), 10)}
	if errors.Is(err, session.ErrTimedOut) {
		last = session.Frame{Kind: session.TimedOut}
	} else if err != nil {
		last = failure(err)[0]
	}
	_ = s.send(last.Kind, last.Data) // It fails only if the user has gone.
}

func (s *stream) run(access workload.Access, claim events.Claim, spec session.Spec) (int, error) {
	stdio := workload.Stdio{
		Stdout: frameWriter{s, session.Stdout}, Stderr: frameWriter{s, session.Stderr},
		TTY: spec.TTY, Size: spec.Size, Resize: s.resize, WholeInput: spec.WholeInput,
		Joined: func(at output.Place) { _ = s.send(session.Joined, []byte(at.String())) }, // It fails only if the user has gone.
	}
	if spec.Stdin {
		stdio.Stdin = s.stdin
	}
	switch spec.Kind {
	case events.SessionAttach:
		return access.Attach(s.life, claim, spec.Container, stdio)
	case events.SessionCopyIn:
		return 0, access.CopyIn(s.life, claim, spec.Container, spec.Path, s.stdin)
	case events.SessionCopyOut:
		return 0, access.CopyOut(s.life, claim, spec.Container, spec.Path, stdio.Stdout)
	}
	ctx := s.life
	if spec.TimeoutSeconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(spec.TimeoutSeconds)*time.Second)
		defer cancel()
	}
	code, err := access.Exec(ctx, claim, spec.Container, workload.Command{Args: spec.Command, Env: spec.Env, Dir: spec.Workdir}, stdio)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return 0, session.ErrTimedOut
	}
	return code, err
}

// forward lets each direction end by itself, as TCP does.
func (s *stream) forward(access workload.Access, claim events.Claim, port int32) error {
	conn, err := access.Dial(s.life, claim, int(port))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(s.life, func() { conn.Close() })()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		// If this fails, the pod has closed its end, and the other direction tells.
		_, _ = io.Copy(conn, s.stdin)
		if half, ok := conn.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}()
	if _, err := io.Copy(frameWriter{s, session.Stdout}, conn); err != nil {
		return err
	}
	if err := s.send(session.EOF, nil); err != nil {
		return err
	}
	<-sent
	return nil
}
