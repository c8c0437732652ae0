// Package hub is the cell's side of package session.
package hub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/session"
	"github.com/cellactor/cellactor/internal/workload"
)

const (
	maxSessions = 64
	// maxStreams bounds a cell's processes and connections, over all sessions.
	maxStreams = 256
)

var errOver = errors.New("the session is over: it was idle for too long, or the cell's agent has restarted")

// A Hub holds one cell's sessions. It is safe for concurrent use.
type Hub struct {
	access workload.Access

	mu       sync.Mutex
	sessions map[string]*visit
	streams  int
}

// A visit is one session.
type visit struct {
	claim events.Claim
	spec  session.Spec
	life  context.Context
	end   context.CancelFunc
	idle  *time.Timer

	streams map[uint64]*stream
	// started is the highest stream so far, so that a late Start revives none.
	started uint64
}

// New makes a hub with no sessions.
func New(access workload.Access) *Hub { return &Hub{access: access, sessions: map[string]*visit{}} }

// Open admits a session that the controller has recorded.
func (h *Hub) Open(id string, claim events.Claim, spec session.Spec) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.sessions) >= maxSessions {
		return fmt.Errorf("the cell has %d sessions open already", maxSessions)
	}
	v := &visit{claim: claim, spec: spec, streams: map[uint64]*stream{}}
	v.life, v.end = context.WithCancel(context.Background())
	v.idle = time.AfterFunc(session.IdleLimit, func() { h.close(id) })
	h.sessions[id] = v
	return nil
}

// Serve answers a request within session.HeldFor.
func (h *Hub) Serve(request session.Request) session.Response {
	if request.Op == session.Close {
		h.close(request.Session)
		return nil
	}
	s, err := h.find(request)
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

// find does what concerns the session, and gives the stream if more is to be done.
func (h *Hub) find(request session.Request) (*stream, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	v := h.sessions[request.Session]
	if v == nil {
		return nil, errOver
	}
	v.idle.Reset(session.IdleLimit)
	s := v.streams[request.Stream]
	switch {
	case request.Op == session.Keep:
		return nil, nil
	case request.Op == session.Abort:
		h.drop(v, request.Stream)
		return nil, nil
	case request.Op == session.Start && s == nil:
		return nil, h.start(v, request)
	case request.Op == session.Start:
		return nil, nil
	case s == nil:
		return nil, errors.New("the stream is over")
	}
	return s, nil
}

// start allows just what was recorded: one process, or connections to its ports.
func (h *Hub) start(v *visit, request session.Request) error {
	forwards := v.spec.Kind == events.SessionPortForward
	switch {
	case request.Stream <= v.started || (!forwards && v.started > 0):
		return errors.New("the stream is over")
	case forwards && !slices.Contains(v.spec.Ports, request.Port):
		return fmt.Errorf("the session is not for the port %d", request.Port)
	case h.streams >= maxStreams:
		return fmt.Errorf("the cell has %d processes and connections for users already", maxStreams)
	}
	s := newStream(v.life)
	v.streams[request.Stream], v.started = s, request.Stream
	h.streams++
	go func() {
		if forwards {
			s.finish(0, s.forward(h.access, v.claim, request.Port))
		} else {
			s.finish(s.run(h.access, v.claim, v.spec))
		}
	}()
	return nil
}

func (h *Hub) drop(v *visit, number uint64) {
	if s := v.streams[number]; s != nil {
		s.abort()
		delete(v.streams, number)
		h.streams--
	}
}

func (h *Hub) close(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if v := h.sessions[id]; v != nil {
		v.idle.Stop()
		v.end()
		h.streams -= len(v.streams)
		delete(h.sessions, id)
	}
}

// Linger waits, while ctx lasts, until users have read what their streams to a pod
// still hold. Its end would otherwise cut off the last words of an attach.
func (h *Hub) Linger(ctx context.Context, claim events.Claim) {
	var streams []*stream
	h.mu.Lock()
	for _, v := range h.sessions {
		if v.claim == claim {
			streams = slices.AppendSeq(streams, maps.Values(v.streams))
		}
	}
	h.mu.Unlock()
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
