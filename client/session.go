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
	"github.com/cellactor/cellactor/internal/session"
)

const (
	keepEvery    = 2 * time.Second
	partingLimit = time.Second
)

// A visit is the user's side of one session; package session has the protocol.
type visit struct {
	client      *Client
	subject, id string
	life        context.Context
	end         context.CancelCauseFunc

	// starting keeps streams in the order of their numbers.
	starting sync.Mutex
	started  uint64
}

func (c *Client) open(ctx context.Context, pod commands.Get, spec session.Spec) (*visit, error) {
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
	v := &visit{client: c, subject: session.Subject(found.Namespace, found.Name, session.VerbIO), id: reply.Session}
	v.life, v.end = context.WithCancelCause(ctx)
	go v.keepAlive()
	return v, nil
}

// keepAlive speaks for a user whose reader is stalled, or who has no connection
// just now, and notices the pod's end.
func (v *visit) keepAlive() {
	for {
		select {
		case <-v.life.Done():
			return
		case <-time.After(keepEvery):
		}
		if _, err := v.ask(v.life, session.Request{Op: session.Keep}); err != nil {
			v.end(err)
		}
	}
}

func (v *visit) close() {
	v.end(context.Canceled)
	v.part(session.Request{Op: session.Close})
}

// part tries only briefly: the cell ends an idle session by itself.
func (v *visit) part(request session.Request) {
	ctx, cancel := context.WithTimeout(context.Background(), partingLimit)
	defer cancel()
	_, _ = v.ask(ctx, request)
}

// ask repeats a request until the cell has something to say to it.
func (v *visit) ask(ctx context.Context, request session.Request) (session.Response, error) {
	request.Session = v.id
	message := &nats.Msg{Subject: v.subject, Data: request.Encode()}
	for {
		body, err := v.client.exchange(ctx, session.HeldFor, message)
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

// stream runs a process, or a connection to port, to its end.
func (v *visit) stream(ctx context.Context, port int32, streams Streams, onEOF func() error) (int, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(v.life, func() { stop(context.Cause(v.life)) })()

	v.starting.Lock()
	v.started++
	number := v.started
	_, err := v.ask(ctx, session.Request{Op: session.Start, Stream: number, Port: port})
	v.starting.Unlock()
	defer v.part(session.Request{Op: session.Abort, Stream: number})
	if err != nil {
		return 0, err
	}
	if streams.Stdin != nil {
		go func() {
			if err := v.send(ctx, number, streams.Stdin); err != nil {
				stop(err)
			}
		}()
	}
	go v.resize(ctx, number, streams.Resize)
	code, err := v.receive(ctx, number, streams, onEOF)
	if err != nil {
		return 0, cmp.Or(context.Cause(ctx), err)
	}
	return code, nil
}

// send fails only if stdin does. What goes wrong at the cell, receive will hear.
func (v *visit) send(ctx context.Context, stream uint64, stdin io.Reader) error {
	buffer := make([]byte, session.MaxData)
	request := session.Request{Op: session.Write, Stream: stream}
	write := func() bool {
		request.Seq++
		_, err := v.ask(ctx, request)
		return err == nil
	}
	for {
		n, err := stdin.Read(buffer)
		if request.Data = buffer[:n]; n > 0 && !write() {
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

func (v *visit) resize(ctx context.Context, stream uint64, sizes <-chan commands.WindowSize) {
	for {
		select {
		case size, open := <-sizes:
			if !open {
				return
			}
			_, _ = v.ask(ctx, session.Request{Op: session.Resize, Stream: stream, Size: size}) // As for send.
		case <-ctx.Done():
			return
		}
	}
}

func (v *visit) receive(ctx context.Context, stream uint64, streams Streams, onEOF func() error) (int, error) {
	for seq := uint64(1); ; seq++ {
		frames, err := v.ask(ctx, session.Request{Op: session.Read, Stream: stream, Seq: seq})
		for i := 0; err == nil && i < len(frames); i++ {
			switch frame := frames[i]; {
			case frame.Kind == session.Stdout && streams.Stdout != nil:
				_, err = streams.Stdout.Write(frame.Data)
			case frame.Kind == session.Stderr && streams.Stderr != nil:
				_, err = streams.Stderr.Write(frame.Data)
			case frame.Kind == session.EOF && onEOF != nil:
				err = onEOF()
			case frame.Kind == session.Failure:
				err = errors.New(string(frame.Data))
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
