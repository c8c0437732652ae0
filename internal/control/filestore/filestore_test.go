package filestore

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/disk"
)

// The server is real. The disk's space, the lease and the pause are fakes.
func TestTransfersResumeAndAreCollectedOnlyWhenThatIsSafe(t *testing.T) {
	server, entities := natstest.Start(t, t.TempDir()), readmodel.NewStore()
	var paused, standby, full atomic.Bool
	start := func(times Times) (*Store, context.CancelFunc) {
		ctx, stop := context.WithCancel(t.Context())
		s := New(ctx, Config{
			Times: times, MaxAge: time.Hour, MaxPerPod: 1 << 20, Entities: &entities, Log: slog.New(slog.DiscardHandler),
			Paused: paused.Load, Active: func() bool { return !standby.Load() },
			Space: func() (disk.Space, error) {
				space := disk.Space{Size: 1 << 30, Free: 1 << 30}
				if full.Load() {
					space.Free = space.Threshold()
				}
				return space, nil
			},
		})
		testbed.Must(t, s.Open(ctx, server.JS, 1, nil))
		go s.Run(ctx)
		<-s.ready
		return s, stop
	}
	ask := func(s *Store, op files.Op, text string) (files.Response, error) {
		request := files.Request{Op: op, Scope: files.Uploads, Blobs: []files.Blob{files.BlobOf([]byte(text))}}
		if op == files.Put {
			request.Data = []byte(text)
		}
		return s.Serve(t.Context(), Sender{Name: text, Namespace: "default"}, request)
	}

	prompt := DefaultTimes
	prompt.Relieve = 0
	s, stop := start(prompt)
	_, err := ask(s, files.Put, "unsealed")
	testbed.Must(t, err)
	full.Store(true)
	testbed.Eventually(t, "the refusal is final", func() bool {
		_, err = ask(s, files.Put, "more")
		return !isPassing(err)
	})
	if commands.CodeOf(err) != commands.TooLarge || !strings.Contains(err.Error(), "disk") || s.Bytes() != leastCharge {
		t.Errorf("a full disk gives %v, and leaves %d bytes", err, s.Bytes())
	}
	full.Store(false)
	stop()

	s, stop = start(DefaultTimes)
	if answer, err := ask(s, files.Offer, "unsealed"); err != nil || len(answer.Missing) > 0 || s.mayCollect() {
		t.Errorf("just after a start: %+v, %v, and collecting is %t", answer, err, s.mayCollect())
	}
	stop()

	paused.Store(true)
	s, stop = start(Times{Every: time.Millisecond})
	defer stop()
	for _, state := range []string{"paused", "standing by"} {
		if err := s.collect(t.Context()); err == nil || s.Bytes() == 0 {
			t.Errorf("while %s, a round gives %v and leaves %d bytes", state, err, s.Bytes())
		}
		standby.Store(true)
		paused.Store(false)
	}
	standby.Store(false)
	testbed.Eventually(t, "the abandoned blob has gone", func() bool { return s.Bytes() == 0 })
	testbed.Must(t, s.objects.List(t.Context(), func(_ Area, left files.Blob) { t.Errorf("%v is left", left) }))
}
