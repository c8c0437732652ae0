package natsserver

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync/atomic"
)

// The server has no other way to tell of every write after which a stream takes no more.
var criticalWrite = regexp.MustCompile(`(?i)critical write error: (.*)`)

// serverLog passes on what the server has to say of trouble, and nothing else.
type serverLog struct {
	log *slog.Logger
	// fatal takes the first reason for which the server cannot run.
	fatal       chan error
	failedWrite atomic.Pointer[error]
}

func (l *serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}

func (l *serverLog) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if cause := criticalWrite.FindStringSubmatch(text); cause != nil {
		l.failedWrite.Store(new(errors.New(cause[1])))
	}
	l.log.Warn(text)
}

func (l *serverLog) Warnf(format string, args ...any) { l.log.Warn(fmt.Sprintf(format, args...)) }
func (*serverLog) Noticef(string, ...any)             {}
func (*serverLog) Debugf(string, ...any)              {}
func (*serverLog) Tracef(string, ...any)              {}
