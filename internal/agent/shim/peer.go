package shim

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/fault"
)

const (
	// maxMessageBytes is well above the largest manifest, status, Secret or chunk of output.
	maxMessageBytes = 8 << 20
	// maxCalls bounds the calls under way in each direction. Each Secret and ConfigMap of each pod keeps one open.
	maxCalls = 1 << 14
)

// A peer is the other end of a connection.
type peer struct {
	*yamux.Session
	asking chan struct{}
}

// newPeer takes yamux.Client as the side of an agent, and yamux.Server as that of a shim.
func newPeer(conn io.ReadWriteCloser, side func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) *peer {
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	// Silence never closes a connection, since an agent takes a closed one to mean that the pods are gone.
	config.EnableKeepAlive, config.StreamOpenTimeout, config.ConnectionWriteTimeout = false, 0, math.MaxInt64
	session, _ := side(conn, config) // It fails only on an invalid configuration.
	return &peer{session, make(chan struct{}, maxCalls)}
}

// open sends a call. It blocks while the peer does not read.
func (p *peer) open(c call) (*stream, error) {
	raw, err := p.OpenStream()
	if err != nil {
		return nil, unreachable(err)
	}
	s := newStream(raw)
	if err := send(s, c); err != nil {
		s.Close()
		return nil, unreachable(err)
	}
	return s, nil
}

// follow makes a call, and has read see it to its end. It hangs up when ctx ends.
func (p *peer) follow(ctx context.Context, c call, read func(context.Context, *stream) (answer, error)) (answer, error) {
	c.Deadline, _ = ctx.Deadline()
	s, err := p.open(c)
	if err != nil {
		return answer{}, err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { s.Close() })
	return read(ctx, s)
}

// ask makes a call that has no updates. It returns when ctx ends, even if the peer does not read.
func (p *peer) ask(ctx context.Context, c call) (answer, error) {
	select {
	case p.asking <- struct{}{}:
	case <-ctx.Done():
		return answer{}, unreachable(ctx.Err())
	}
	var a answer
	done := make(chan error, 1)
	go func() {
		var err error
		a, err = p.follow(ctx, c, func(_ context.Context, s *stream) (answer, error) { return s.await(nil) })
		<-p.asking
		done <- err
	}()
	select {
	case err := <-done:
		return a, err
	case <-ctx.Done():
		return answer{}, unreachable(ctx.Err())
	}
}

// A handler answers a call. Its context ends when the caller hangs up.
type handler func(context.Context, *stream, call) (answer, error)

// serve answers the peer's calls until ctx or the connection ends.
func (p *peer) serve(ctx context.Context, handle handler) {
	var calls errgroup.Group
	calls.SetLimit(maxCalls)
	for {
		raw, err := p.AcceptStreamWithContext(ctx)
		if err != nil {
			return
		}
		calls.Go(func() error {
			newStream(raw).serve(ctx, handle)
			return nil
		})
	}
}

// A stream carries one call.
type stream struct {
	*yamux.Stream
	lines *bufio.Scanner
	// data and sizes bring the inputs to a handler. data is closed when the caller hangs up.
	data  chan []byte
	sizes chan commands.WindowSize
	// raw is the length of the payload that is being read.
	raw int
}

func newStream(raw *yamux.Stream) *stream {
	s := &stream{Stream: raw, lines: bufio.NewScanner(raw), data: make(chan []byte), sizes: make(chan commands.WindowSize, 1)}
	s.lines.Buffer(nil, maxMessageBytes)
	s.lines.Split(s.split)
	return s
}

func (s *stream) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	switch {
	case s.raw == 0:
		return bufio.ScanLines(data, atEOF)
	case len(data) < s.raw:
		return 0, nil, nil
	}
	return s.raw, data[:s.raw], nil
}

// receivePayload follows the line that has announced the payload.
func (s *stream) receivePayload(p *payload) error {
	if p.Length <= 0 {
		return nil
	}
	s.raw = p.Length
	defer func() { s.raw = 0 }()
	if !s.lines.Scan() {
		return cmp.Or(s.lines.Err(), io.ErrUnexpectedEOF)
	}
	p.Bytes = slices.Clone(s.lines.Bytes())
	return nil
}

type sendable interface {
	call | input | answer
	trailer() []byte
}

// Close ends reads and writes too, where yamux would close only one direction.
func (s *stream) Close() error { return cmp.Or(s.SetDeadline(time.Now()), s.Stream.Close()) }

// send is safe for concurrent use, since yamux keeps each write whole.
func send[T sendable](s *stream, message T) error {
	line, err := json.Marshal(message)
	if err == nil {
		_, err = s.Write(slices.Concat(line, []byte{'\n'}, message.trailer()))
	}
	return err
}

func receive[T call | input | answer](s *stream) (message T, err error) {
	if !s.lines.Scan() || s.lines.Err() != nil {
		return message, cmp.Or(s.lines.Err(), io.EOF)
	}
	err = json.Unmarshal(s.lines.Bytes(), &message)
	return message, err
}

// await gives the next results, and passes the updates before them to handle, which may be nil.
func (s *stream) await(handle func(*update) error) (answer, error) {
	for {
		a, err := receive[answer](s)
		if err == nil {
			err = s.receivePayload(&a.payload)
		}
		switch {
		case err != nil:
			return answer{}, unreachable(err)
		case a.Error != nil:
			return a, a.Error
		case a.Update == nil || handle == nil:
			return a, nil
		default:
			if err := handle(a.Update); err != nil {
				return answer{}, err
			}
		}
	}
}

func (s *stream) serve(ctx context.Context, handle handler) {
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { s.Close() })
	c, err := receive[call](s)
	if err == nil {
		err = s.receivePayload(&c.payload)
	}
	go func() {
		defer hangUp()
		s.receiveInputs()
	}()
	var a answer
	if err == nil {
		a, err = handle(ctx, s, c)
	}
	s.reply(a, err)
	// The caller closes first, so that a slow one loses none of the answers.
	for range s.data { //nolint:revive // Late input is dropped.
	}
}

func (s *stream) receiveInputs() {
	defer close(s.data)
	for {
		switch in, err := receive[input](s); {
		case err != nil:
			return
		case in.Size == nil:
			s.data <- in.Data
		default:
			select {
			case <-s.sizes: // Only the latest size matters.
			default:
			}
			s.sizes <- *in.Size
		}
	}
}

func (s *stream) reply(a answer, err error) {
	if err != nil {
		a.Error = &fault.Error{Class: fault.ClassOf(err), Message: err.Error()}
	}
	_ = send(s, a) // It fails only if the caller has gone.
}

func unreachable(err error) error {
	return fault.New(fault.Unreachable, "the shim of this cell's containers does not answer: %v", err)
}
