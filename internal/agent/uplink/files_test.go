package uplink

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestARequestForFilesIsRepeatedOnlyWhileTheStoreIsUnavailable(t *testing.T) {
	conn := natstest.Start(t, t.TempDir()).Conn
	codes := make(chan commands.Code, 3)
	for _, code := range []commands.Code{commands.Unavailable, commands.Unavailable, commands.Forbidden} {
		codes <- code
	}
	_, err := conn.Subscribe(agentrpc.FilesSubject("cell"), func(msg *nats.Msg) {
		_ = msg.Respond(files.Response{Error: commands.Refuse(<-codes, "no")}.Encode())
	})
	testbed.Must(t, err)
	u := New(conn, slog.Default())
	defer u.Close()
	_, err = u.Files(t.Context(), events.Claim{Node: "cell"}, files.Request{Op: files.Put, Data: make([]byte, files.MaxBlob)})
	if commands.CodeOf(err) != commands.Forbidden {
		t.Errorf("got %v, with %d answers left", err, len(codes))
	}
}

func TestRefusalsWearOutARequestAndSilenceDoesNot(t *testing.T) {
	conn := natstest.Start(t, t.TempDir()).Conn
	_, err := conn.Subscribe(agentrpc.FilesSubject("refused"), func(msg *nats.Msg) {
		_ = msg.Respond(files.Response{Error: commands.Refuse(commands.Unavailable, "the role has expired")}.Encode())
	})
	testbed.Must(t, err)
	u := New(conn, slog.Default())
	defer u.Close()
	_, err = u.requestFiles(t.Context(), events.Claim{Node: "refused"}, files.Request{Op: files.Seal}, time.Nanosecond)
	if !errors.Is(err, workload.ErrStoreFails) || commands.CodeOf(err) != "" || !strings.Contains(err.Error(), "expired") {
		t.Errorf("refusals gave %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = u.requestFiles(ctx, events.Claim{Node: "unheard"}, files.Request{Op: files.Seal}, 0)
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("silence gave %v", err)
	}
}
