package bus

import (
	"fmt"
	"log/slog"
)

// serverLog passes on what the server has to say of trouble, and nothing else.
type serverLog struct {
	log *slog.Logger
	// fatal takes the first reason for which the server cannot run.
	fatal chan error
}

func (l *serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}

func (l *serverLog) Errorf(format string, args ...any) { l.log.Warn(fmt.Sprintf(format, args...)) }
func (l *serverLog) Warnf(format string, args ...any)  { l.log.Warn(fmt.Sprintf(format, args...)) }
func (*serverLog) Noticef(string, ...any)              {}
func (*serverLog) Debugf(string, ...any)               {}
func (*serverLog) Tracef(string, ...any)               {}
