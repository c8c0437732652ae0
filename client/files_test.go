package client

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// The server is real, and the store is a fake that answers once.
func TestATransferThatHasBegunWaitsOutAnOutage(t *testing.T) {
	conn := natstest.Start(t, t.TempDir()).JS.Conn()
	c := &Client{config: Config{Patience: time.Nanosecond}, conn: conn, transfers: files.NewThrottle()}
	c.watch.Conn, c.watch.After = conn, time.Hour
	remote, offer := c.FileStore("default"), files.Request{Op: files.Offer}
	if _, err := remote.Call(t.Context(), offer); !errors.Is(err, ErrNoController) {
		t.Errorf("before it has begun: %v", err)
	}
	store, err := conn.Subscribe(commands.FilesSubject("default"), func(msg *nats.Msg) { _ = msg.Respond(files.Response{}.Encode()) })
	testbed.Must(t, err)
	_, err = remote.Call(t.Context(), offer)
	testbed.Must(t, errors.Join(err, store.Unsubscribe()))
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if _, err := remote.Call(ctx, offer); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("it has given up by itself: %v", err)
	}
}
