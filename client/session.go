package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

const (
	keepEvery    = 2 * time.Second
	partingLimit = time.Second
)

// A userSession is the user's side of one session. Package session has the protocol.
type userSession struct {
	client      *Client
	pod         commands.Get
	subject, id string
	life        context.Context
	end         context.CancelCauseFunc

	// starting keeps streams in the order of their numbers.
	starting sync.Mutex
	started  uint64
}

func (c *Client) open(ctx context.Context, pod commands.Get, spec session.Spec) (*userSession, error) {
	// The query refuses a name that could break a subject.
	found, err := c.Pod(ctx, pod)
	if err != nil {
		return nil, err
	}
	spec.UID = string(found.UID)
	reply, err := request[commands.Reply](ctx, c, session.Subject(found.Namespace, found.Name, session.VerbOpen), nil, spec)
	if err != nil {
		return nil, err
	}
	subject := session.Subject(found.Namespace, found.Name, session.VerbIO)
	s := &userSession{client: c, pod: TargetOf(found), subject: subject, id: reply.Session}
	s.life, s.end = context.WithCancelCause(ctx)
	go s.keepAlive()
	return s, nil
}

// keepAlive keeps the session open while it carries no data, and ends it when the pod has ended.
func (s *userSession) keepAlive() {
	for backoff.Sleep(s.life, keepEvery) {
		if _, err := s.ask(s.life, session.Request{Op: session.Keep}); err != nil {
			s.end(err)
		}
	}
}

func (s *userSession) close() {
	s.end(context.Canceled)
	s.part(session.Request{Op: session.Close})
}

// part sends a last request, and tries only briefly: the cell ends an idle session by itself.
func (s *userSession) part(request session.Request) {
	ctx, cancel := context.WithTimeout(context.Background(), partingLimit)
	defer cancel()
	_, _ = s.ask(ctx, request)
}

// ask repeats a request for as long as the cell answers Again, or may still have the session.
func (s *userSession) ask(ctx context.Context, request session.Request) (session.Response, error) {
	ctx = Patiently(ctx)
	request.Session = s.id
	message := &nats.Msg{Subject: s.subject, Data: request.Encode()}
	for {
		body, err := s.client.exchange(ctx, session.HeldFor, message)
		if err != nil {
			return nil, err
		}
		switch frames, err := session.DecodeResponse(body); {
		case err != nil || len(frames) == 0:
			return nil, err
		case frames[0].Kind == session.Failure:
			return nil, errors.New(string(frames[0].Data))
		case frames[0].Kind != session.Again:
			return frames, nil
		}
	}
}

// stream runs a process, or a connection to port, to its end. onSignal gets the frames EOF and Joined.
func (s *userSession) stream(ctx context.Context, port int32, streams Streams, onSignal func(session.Frame) error) (int, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(s.life, func() { stop(context.Cause(s.life)) })()

	s.starting.Lock()
	s.started++
	number := s.started
	_, err := s.ask(ctx, session.Request{Op: session.Start, Stream: number, Port: port})
	s.starting.Unlock()
	defer s.part(session.Request{Op: session.Abort, Stream: number})
	if err != nil {
		return 0, err
	}
	if streams.Stdin != nil {
		go func() {
			if err := s.send(ctx, number, streams.Stdin); err != nil {
				stop(err)
			}
		}()
	}
	go s.resize(ctx, number, streams.Resize)
	code, err := s.receive(ctx, number, streams, onSignal)
	if err != nil {
		return 0, cmp.Or(context.Cause(ctx), err)
	}
	return code, nil
}

// send fails only if reading stdin does. A failure at the cell is left for receive to report.
func (s *userSession) send(ctx context.Context, stream uint64, stdin io.Reader) error {
	buffer := make([]byte, session.MaxData)
	request := session.Request{Op: session.Write, Stream: stream}
	write := func() bool {
		request.Seq++
		_, err := s.ask(ctx, request)
		return err == nil
	}
	for {
		n, err := stdin.Read(buffer)
		request.Data = buffer[:n]
		if n > 0 && !write() {
			return nil
		}
		if errors.Is(err, io.EOF) {
			request.Op, request.Data = session.CloseWrite, nil
			write()
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (s *userSession) resize(ctx context.Context, stream uint64, sizes <-chan commands.WindowSize) {
	for size := range session.Sizes(ctx, sizes) {
		_, _ = s.ask(ctx, session.Request{Op: session.Resize, Stream: stream, Size: size}) // receive reports any failure at the cell.
	}
}

func (s *userSession) receive(ctx context.Context, stream uint64, streams Streams, onSignal func(session.Frame) error) (int, error) {
	for seq := uint64(1); ; seq++ {
		frames, err := s.ask(ctx, session.Request{Op: session.Read, Stream: stream, Seq: seq})
		for i := 0; err == nil && i < len(frames); i++ {
			switch frame := frames[i]; {
			case frame.Kind == session.Stdout && streams.Stdout != nil:
				_, err = streams.Stdout.Write(frame.Data)
			case frame.Kind == session.Stderr && streams.Stderr != nil:
				_, err = streams.Stderr.Write(frame.Data)
			case frame.Kind == session.EOF || frame.Kind == session.Joined:
				err = onSignal(frame)
			case frame.Kind == session.Failure:
				err = errors.New(string(frame.Data))
			case frame.Kind == session.TimedOut:
				err = ErrExecTimeout
			case frame.Kind == session.Exit:
				code, err := strconv.Atoi(string(frame.Data))
				if err != nil {
					return 0, fmt.Errorf("the cell's exit code: %w", err)
				}
				return code, nil
			}
		}
		if err != nil {
			return 0, err
		}
	}
}
