package entity

import (
	"context"
	"fmt"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// LogAddress is where a runner sends Append and Load.
var LogAddress = reactor.Address{Kind: "log"}

// Append is answered as eventlog.Log.Append answers.
type Append struct{ Entry eventlog.Entry }

// Load is answered as eventlog.Log.Load answers.
type Load struct {
	Key   events.Key
	After uint64
}

// Stored tells a runner that the log holds a commit of its entity. The runner lacks that commit if
// another controller wrote it, or if an earlier controller's append arrived late.
type Stored struct {
	Key events.Key
	Seq uint64
}

func (Append) To() reactor.Address   { return LogAddress }
func (Load) To() reactor.Address     { return LogAddress }
func (m Stored) To() reactor.Address { return m.Key }

func (Append) AnsweredWith(uint64)        {}
func (Load) AnsweredWith([]events.Record) {}

// ServeLog carries out a message that was sent to LogAddress.
func ServeLog(ctx context.Context, log eventlog.Log, message reactor.Message) (reactor.Result, error) {
	switch m := message.(type) {
	case Append:
		return log.Append(ctx, m.Entry)
	case Load:
		return log.Load(ctx, m.Key, m.After)
	}
	return nil, fmt.Errorf("the log does not take %T", message)
}
