package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
)

// What a shell reports for a program that SIGINT or SIGPIPE ended.
const (
	exitInterrupted = 130
	exitClosedPipe  = 141
)

// catchSignals gives a context that ends when the program is told to. After
// that, SIGINT or SIGTERM ends the process.
func catchSignals() (context.Context, context.CancelFunc) {
	// A write to a closed pipe then fails, rather than end the process halfway.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ending := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // SIGHUP is ignored under nohup.
		ending = append(ending, syscall.SIGHUP)
		// A closing terminal can send SIGHUP twice, so SIGHUP stays caught.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), ending...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// isClosedPipe reports whether whoever read our output has gone.
func isClosedPipe(err error) bool {
	failure, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(failure, syscall.EPIPE) && (failure.Path == os.Stdout.Name() || failure.Path == os.Stderr.Name())
}
