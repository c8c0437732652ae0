// Command cellactor is the controller, the agent and the command line.
package main

import (
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/lmittmann/tint"
	"golang.org/x/term"

	"github.com/cellactor/cellactor/internal/cli"
)

// version is set by the Makefile.
var version string

func main() {
	os.Exit(cli.Main(buildVersion(), newUp, newDown, newAgent, newDoctor, newImage, newRestore))
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}

// newLogger writes to standard error: for people on a terminal, else as JSON.
func newLogger(level slog.Level) *slog.Logger {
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
