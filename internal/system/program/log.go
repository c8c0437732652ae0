package program

import (
	"io"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/lmittmann/tint"
	"golang.org/x/term"
)

// flushTimeout is how long a program that is ending waits for the reader of its log.
const flushTimeout = 2 * time.Second

// stderrQueue is set by the first Logger, unless standard error is a file.
var stderrQueue atomic.Pointer[lineQueue]

// Logger writes to standard error: for people on a terminal, else as JSON. It never waits
// for a reader, so the program must call FlushLog before it exits.
func Logger(level slog.Level) *slog.Logger {
	// A file has no reader to wait for, and must have the last words of a process that is killed.
	if info, err := os.Stderr.Stat(); err != nil || !info.Mode().IsRegular() {
		direct := slog.New(handler(os.Stderr, slog.LevelWarn))
		stderrQueue.CompareAndSwap(nil, newLineQueue(os.Stderr, func(dropped int) {
			direct.Warn("lines of this log were dropped, because standard error was not being read", "lines", dropped)
		}))
	}
	return slog.New(handler(Stderr(), level))
}

// Stderr is standard error. Once there is a Logger, a write takes its turn after the log's lines, and does not block.
func Stderr() io.Writer {
	if queue := stderrQueue.Load(); queue != nil {
		return queue
	}
	return os.Stderr
}

// FlushLog waits a short while for what has yet to be written.
func FlushLog() {
	if queue := stderrQueue.Load(); queue != nil {
		queue.flush(flushTimeout)
	}
}

// DroppedLines counts those that nobody read in time.
func DroppedLines() int64 {
	if queue := stderrQueue.Load(); queue != nil {
		return queue.allDropped.Load()
	}
	return 0
}

func handler(out io.Writer, level slog.Level) slog.Handler {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level})
	}
	return tint.NewTextHandler(out, &tint.Options{
		Level: level, TimeFormat: time.TimeOnly, NoColor: os.Getenv("NO_COLOR") != "",
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Value.String() == "" {
				return slog.Attr{}
			}
			return attr
		},
	})
}
