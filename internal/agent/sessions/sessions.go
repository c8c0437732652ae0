// Package sessions is the cell's side of package session.
package sessions

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/api/workload"
)

const (
	maxSessions = 64
	// maxStreams bounds a cell's processes and connections, over all sessions.
	maxStreams = 256
)

var errOver = errors.New("the session is over: it was idle for too long, or the cell's agent has restarted")

// Sessions are those of one cell. They are safe for concurrent use.
type Sessions struct {
	access workload.Access
	ends   ends

	mu      sync.Mutex
	open    map[string]*openSession
	streams int
}

type openSession struct {
	publicID string
	claim    events.Claim
	spec     session.Spec
	life     context.Context
	end      context.CancelFunc
	idle     *time.Timer

	streams map[uint64]*stream
	// started is the highest stream so far, so that a late Start revives none.
	started uint64
}

// New makes Sessions, of which none is open.
func New(access workload.Access) *Sessions {
	return &Sessions{access: access, ends: ends{byID: map[string]events.SessionEnd{}}, open: map[string]*openSession{}}
}

// Open admits a session that the controller has recorded.
func (ss *Sessions) Open(id string, claim events.Claim, spec session.Spec) error {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	publicID := session.PublicID(id)
	switch {
	case !ss.ends.of(publicID).IsZero():
		return errOver
	case len(ss.open) >= maxSessions:
		ss.ends.note(publicID, events.SessionEnd{Reason: events.SessionFailed})
		return fmt.Errorf("the cell has %d sessions open already", maxSessions)
	}
	o := &openSession{publicID: publicID, claim: claim, spec: spec, streams: map[uint64]*stream{}}
	o.life, o.end = context.WithCancel(context.Background())
	o.idle = time.AfterFunc(session.IdleLimit, func() { ss.close(id, events.SessionClientSilent) })
	ss.open[id] = o
	return nil
}

// Serve answers a request within session.HeldFor.
func (ss *Sessions) Serve(request session.Request) session.Response {
	if request.Op == session.Close {
		ss.close(request.Session, events.SessionClientLeft)
		return nil
	}
	s, err := ss.find(request)
	switch {
	case err != nil:
		return failure(err)
	case s == nil:
		return nil
	}
	held, cancel := context.WithTimeout(context.Background(), session.HeldFor)
	defer cancel()
	return s.serve(held, request)
}

// find carries out a request for the session itself. For any other it gives the stream that is to answer.
func (ss *Sessions) find(request session.Request) (*stream, error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	o := ss.open[request.Session]
	if o == nil {
		return nil, errOver
	}
	o.idle.Reset(session.IdleLimit)
	s := o.streams[request.Stream]
	switch {
	case request.Op == session.Keep:
		return nil, nil
	case request.Op == session.Abort:
		ss.drop(o, request.Stream)
		return nil, nil
	case request.Op == session.Start && s == nil:
		return nil, ss.start(o, request)
	case request.Op == session.Start:
		return nil, nil
	case s == nil:
		return nil, errors.New("the stream is over")
	}
	return s, nil
}

// start allows just what was recorded: one process, or connections to its ports.
func (ss *Sessions) start(o *openSession, request session.Request) error {
	forwards := o.spec.Kind == events.SessionPortForward
	switch {
	case request.Stream <= o.started || (!forwards && o.started > 0):
		return errors.New("the stream is over")
	case forwards && !slices.Contains(o.spec.Ports, request.Port):
		return fmt.Errorf("the session is not for the port %d", request.Port)
	case ss.streams >= maxStreams:
		return fmt.Errorf("the cell has %d processes and connections for users already", maxStreams)
	}
	s := newStream(o.life)
	o.streams[request.Stream], o.started = s, request.Stream
	ss.streams++
	go func() {
		if forwards {
			s.finish(0, s.forward(ss.access, o.claim, request.Port))
			return
		}
		code, err := s.run(ss.access, o.claim, o.spec)
		ss.ends.note(o.publicID, endOf(o.spec.Kind, code, err))
		s.finish(code, err)
	}()
	return nil
}

func (ss *Sessions) drop(o *openSession, number uint64) {
	if s := o.streams[number]; s != nil {
		if o.spec.Kind != events.SessionPortForward {
			ss.ends.note(o.publicID, events.SessionEnd{Reason: events.SessionClientLeft})
		}
		s.abort()
		delete(o.streams, number)
		ss.streams--
	}
}

func (ss *Sessions) close(id string, reason events.SessionReason) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if o := ss.open[id]; o != nil {
		ss.ends.note(o.publicID, events.SessionEnd{Reason: reason})
		o.idle.Stop()
		o.end()
		ss.streams -= len(o.streams)
		delete(ss.open, id)
	}
}

// Linger waits, while ctx lasts, until users have read what their streams to a pod
// still hold. Removing the pod would otherwise cut off the last output of an attach.
func (ss *Sessions) Linger(ctx context.Context, claim events.Claim) {
	var streams []*stream
	ss.mu.Lock()
	for _, o := range ss.open {
		if o.claim == claim {
			streams = slices.AppendSeq(streams, maps.Values(o.streams))
		}
	}
	ss.mu.Unlock()
	for _, s := range streams {
		select {
		case <-s.life.Done():
		case <-ctx.Done():
		}
	}
}

func failure(err error) session.Response {
	return session.Response{{Kind: session.Failure, Data: []byte(err.Error())}}
}
