package cli

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"sync"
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

// Interruptible gives a reader that fails when ctx ends, even while r is silent. It takes nothing from r before its
// first Read, and may read ahead after that. A regular file is never silent, and is given back as it is.
func Interruptible(ctx context.Context, r io.Reader) io.Reader {
	if file, is := r.(*os.File); is {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return r
		}
	}
	out, in := io.Pipe()
	relay := func() {
		defer context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })()
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}
	return lazyReader{out, sync.OnceFunc(func() { go relay() })}
}

type lazyReader struct {
	from  io.Reader
	begin func()
}

func (r lazyReader) Read(buffer []byte) (int, error) {
	r.begin()
	return r.from.Read(buffer)
}
