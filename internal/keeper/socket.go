package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/cell/filelock"
)

// The two ends, each with a socket and a lock of that name.
const (
	keeperEnd = "keeper"
	agentEnd  = "agent"
)

const (
	// retryAfter is the pause before the other end is tried again.
	retryAfter = 50 * time.Millisecond
	// lockPatience lets a predecessor finish dying.
	lockPatience = 5 * time.Second
)

// A home is the private directory in which a keeper and its agent meet.
type home struct{ *os.File }

func openHome(cellDir string) (home, error) {
	path := filepath.Join(cellDir, "keeper")
	if err := errors.Join(os.MkdirAll(path, 0o700), os.Chmod(path, 0o700)); err != nil {
		return home{}, err
	}
	dir, err := os.Open(path)
	return home{dir}, err
}

func (h home) file(name string) string { return filepath.Join(h.Name(), name) }

// socket avoids the directory's own path, which may be too long for one.
func (h home) socket(end string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s.sock", h.Fd(), end)}
}

// lock makes this process the only one at an end.
func (h home) lock(ctx context.Context, end string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	if unlock, err = filelock.Lock(ctx, h.file(end+".lock")); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another %s is using %s", end, filepath.Dir(h.Name()))
	}
	return unlock, err
}

// listen takes an end's socket, for the holder of its lock.
func (h home) listen(end string) (*net.UnixListener, error) {
	if err := os.Remove(h.socket(end).Name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return net.ListenUnix("unix", h.socket(end))
}

// converse makes a call, and has follow see it to its end, or to that of ctx.
func (h home) converse(ctx context.Context, end string, c call, follow func(*line) (answer, error)) (answer, error) {
	conn, err := net.DialUnix("unix", nil, h.socket(end))
	if err != nil {
		return answer{}, unreachable(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	l := &line{UnixConn: conn}
	c.Version = version
	c.Deadline, _ = ctx.Deadline()
	if err := sendJSON(l, frameCall, c); err != nil {
		return answer{}, unreachable(err)
	}
	return follow(l)
}

func (h home) ask(ctx context.Context, end string, c call) (answer, error) {
	return h.converse(ctx, end, c, func(l *line) (answer, error) { return l.awaitAnswer(nil) })
}

// serve takes calls until ctx ends.
func serve(ctx context.Context, listener *net.UnixListener, handle func(context.Context, *line, call)) {
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for ctx.Err() == nil {
		conn, err := listener.AcceptUnix()
		if err != nil {
			backoff.Sleep(ctx, retryAfter) // descriptors may have run out
			continue
		}
		go func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			l := &line{UnixConn: conn}
			var c call
			if _, payload, err := l.receive(); err != nil {
				return
			} else if err := json.Unmarshal(payload, &c); err != nil {
				l.reply(answer{}.with(fmt.Errorf("read the call: %w", err)))
				return
			}
			handle(ctx, l, c)
		}()
	}
}

// reply ends a call. If the caller has gone, nobody needs to know.
func (l *line) reply(a answer) { _ = sendJSON(l, frameAnswer, a) }

// untilHangUp gives a context that ends when the caller goes. handle gets the
// frames that it sends until then, and may be nil.
func (l *line) untilHangUp(ctx context.Context, handle func(frameKind, []byte)) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for {
			kind, payload, err := l.receive()
			if err != nil {
				return
			}
			if handle != nil {
				handle(kind, payload)
			}
		}
	}()
	return ctx
}
