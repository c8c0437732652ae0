package uplink

import (
	"context"
	"sync"
	"time"

	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/fault"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

// Diagnostics go with a cell's heartbeats, so that the controller has them if the cell is lost.
type Diagnostics struct {
	// PeakMemory is in bytes, and 0 if it is not known.
	PeakMemory func() int64
	// Log gives the end of the agent's log. It is nil where the provider can read that.
	Log func() string
}

// sentDiagnostics remembers what the controller has been told.
type sentDiagnostics struct {
	Diagnostics

	mu  sync.Mutex
	log string
	// over is the connection that log went over. The next may be to a new controller.
	over context.Context
}

func (u *Uplink) beat(ctx context.Context, beat protocol.Heartbeat) error {
	u.mu.Lock()
	connection := u.connected
	u.mu.Unlock()
	d := &u.sent
	if d.PeakMemory != nil {
		beat.PeakMemory = d.PeakMemory()
	}
	beat.Log = d.news(connection)
	sent := time.Now()
	_, err := agentrpc.Request(ctx, u.conn, beat.Node, agentrpc.FromAgent, beat)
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
		d.mu.Lock()
		defer d.mu.Unlock()
		d.log, d.over = beat.Log, connection
	}
	return nil
}

// news is empty while the controller has the log as it stands.
func (d *sentDiagnostics) news(connection context.Context) string {
	if d.Log == nil {
		return ""
	}
	log := d.Log()
	d.mu.Lock()
	defer d.mu.Unlock()
	if log == d.log && connection == d.over {
		return ""
	}
	return log
}
