package sessions

import (
	"context"
	"errors"
	"sync"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/system/bell"
)

// maxEnds bounds the ends that are remembered. No session opens without a controller, so few can be waiting for one.
const maxEnds = 1024

// ends has how the latest sessions have ended, by their public IDs. An end stays after it has been told, since the answer may be lost.
type ends struct {
	mu    sync.Mutex
	byID  map[string]events.SessionEnd
	order []string
	news  bell.Bell
}

// note keeps only a session's first end: a user who leaves also kills the command, and one whose command has exited also leaves.
func (e *ends) note(id string, end events.SessionEnd) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.byID[id].IsZero() {
		return
	}
	if len(e.order) == maxEnds {
		delete(e.byID, e.order[0])
		e.order = e.order[1:]
	}
	e.byID[id] = end
	e.order = append(e.order, id)
	e.news.Ring()
}

func (e *ends) of(id string) events.SessionEnd {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.byID[id]
}

// AwaitEnd gives the end of the session with a public ID, or nothing if it outlasts ctx. The question may overtake
// the opening, so an unknown session counts as lost only when ctx ends. It can then no longer be opened.
func (ss *Sessions) AwaitEnd(ctx context.Context, id string) events.SessionEnd {
	_ = ss.ends.news.Until(ctx, func() bool { return !ss.ends.of(id).IsZero() }) // What follows also serves for a timeout.
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if !ss.isOpen(id) {
		ss.ends.note(id, events.SessionEnd{Reason: events.SessionLost})
	}
	return ss.ends.of(id)
}

func (ss *Sessions) isOpen(id string) bool {
	for _, o := range ss.open {
		if o.publicID == id {
			return true
		}
	}
	return false
}

// endOf gives the end of a session whose one stream has finished.
func endOf(kind events.SessionKind, code int, err error) events.SessionEnd {
	switch {
	case errors.Is(err, session.ErrTimedOut):
		return events.SessionEnd{Reason: events.SessionTimedOut}
	case err != nil:
		return events.SessionEnd{Reason: events.SessionFailed}
	case kind == events.SessionCopyIn || kind == events.SessionCopyOut:
		return events.SessionEnd{Reason: events.SessionCompleted}
	}
	return events.SessionEnd{ExitCode: new(int32(code))}
}
