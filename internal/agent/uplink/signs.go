package uplink

import (
	"context"
	"sync"
	"time"

	"github.com/cellactor/cellactor/internal/fault"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/wire"
)

// Signs go with a cell's heartbeats, so that the controller has them if the cell is
// lost. They go past the agent, which decides nothing by them.
type Signs struct {
	// PeakMemory is in bytes, and 0 if it is not known.
	PeakMemory func() int64
	// Log gives the end of the agent's log. It is nil where the provider can read that.
	Log func() string
}

// A witness remembers what the controller has been told.
type witness struct {
	Signs

	mu  sync.Mutex
	log string
	// over is the connection that log went over. The next may be to a new controller.
	over context.Context
}

// SendSigns is for the uplink of one real cell, before Add.
func (u *Uplink) SendSigns(signs Signs) { u.witness.Signs = signs }

func (u *Uplink) beat(ctx context.Context, beat protocol.Heartbeat) error {
	u.mu.Lock()
	connection := u.connected
	u.mu.Unlock()
	w := &u.witness
	if w.PeakMemory != nil {
		beat.PeakMemory = w.PeakMemory()
	}
	beat.Log = w.news(connection)
	sent := time.Now()
	_, err := wire.Request(ctx, u.conn, beat.Node, wire.FromAgent, beat)
	if err != nil && fault.ClassOf(err) == fault.Unreachable {
		u.watch.Unanswered(sent)
	} else {
		u.watch.Answered()
	}
	if err != nil {
		return err
	}
	u.noteHeard(beat.Node)
	if beat.Log != "" {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.log, w.over = beat.Log, connection
	}
	return nil
}

// news is empty while the controller has the log as it stands.
func (w *witness) news(connection context.Context) string {
	if w.Log == nil {
		return ""
	}
	log := w.Log()
	w.mu.Lock()
	defer w.mu.Unlock()
	if log == w.log && connection == w.over {
		return ""
	}
	return log
}
