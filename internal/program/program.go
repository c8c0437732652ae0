// Package program has what each of the programs has: a version, a log, and thrift with memory.
package program

import (
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/lmittmann/tint"
	"golang.org/x/term"
)

// version is set by the Makefile.
var version string

// Version is that of this build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}

// Logger writes to standard error: for people on a terminal, else as JSON.
func Logger(level slog.Level) *slog.Logger {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(tint.NewTextHandler(os.Stderr, &tint.Options{
		Level: level, TimeFormat: time.TimeOnly, NoColor: os.Getenv("NO_COLOR") != "",
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Value.String() == "" {
				return slog.Attr{}
			}
			return attr
		},
	}))
}
