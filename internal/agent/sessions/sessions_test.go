package sessions_test

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/sessions"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// fakeAccess runs a function in place of a process, so that requests can be
// repeated and withheld at will. Real processes are in the end-to-end tests.
type fakeAccess struct {
	workload.Access
	process func(context.Context, workload.Stdio) int
	runs    atomic.Int32
}

func (a *fakeAccess) Exec(ctx context.Context, _ events.Claim, _ string, _ workload.Command, stdio workload.Stdio) (int, error) {
	a.runs.Add(1)
	return a.process(ctx, stdio), nil
}

type user struct{ *sessions.Sessions }

func open(t *testing.T, access *fakeAccess, spec session.Spec) user {
	u := user{sessions.New(access)}
	testbed.Must(t, u.Open("s", events.Claim{}, spec))
	t.Cleanup(func() { u.ask(session.Close, 0, "") })
	return u
}

func (u user) ask(op session.Op, seq uint64, data string) (text string) {
	request, _ := session.DecodeRequest(session.Request{Session: "s", Op: op, Stream: 1, Seq: seq, Data: []byte(data)}.Encode())
	frames, _ := session.DecodeResponse(u.Serve(request).Encode())
	for _, frame := range frames {
		if frame.Kind != session.Stdout {
			text += "<" + string(frame.Kind) + ">"
		}
		text += string(frame.Data)
	}
	return text
}

var exec = session.Spec{Kind: events.SessionExec, Stdin: true}

func TestEveryRequestMayComeTwice(t *testing.T) {
	access := &fakeAccess{process: func(_ context.Context, stdio workload.Stdio) int {
		_, _ = io.Copy(stdio.Stdout, stdio.Stdin)
		return 7
	}}
	u := open(t, access, exec)
	twice := func(op session.Op, seq uint64, data string) string {
		first := u.ask(op, seq, data)
		if second := u.ask(op, seq, data); second != first {
			t.Errorf("%s %d gave %q, and then %q", op, seq, first, second)
		}
		return first
	}
	got := twice(session.Start, 0, "") + twice(session.Write, 1, "a\n") + twice(session.Write, 2, "b") + twice(session.CloseWrite, 3, "")
	for seq := uint64(1); !strings.Contains(got, "<"); seq++ {
		got += twice(session.Read, seq, "")
	}
	twice(session.Abort, 0, "")
	if late := u.ask(session.Start, 0, ""); got != "a\nb<x>7" || !strings.HasPrefix(late, "<!>") || access.runs.Load() != 1 {
		t.Errorf("got %q from %d runs, and a late start got %q", got, access.runs.Load(), late)
	}
}

func TestAUserWhoDoesNotReadHoldsTheProcessUp(t *testing.T) {
	var written atomic.Int64
	ended := make(chan struct{})
	u := open(t, &fakeAccess{process: func(_ context.Context, stdio workload.Stdio) int {
		defer close(ended)
		for {
			n, err := stdio.Stdout.Write(make([]byte, 32<<10))
			written.Add(int64(n))
			if err != nil {
				return 1
			}
		}
	}}, exec)
	u.ask(session.Start, 0, "")
	// The process reads nothing either, so the third write is held for a while.
	held := u.ask(session.Write, 1, "a") + u.ask(session.Write, 2, "b") + u.ask(session.Write, 3, "c")
	u.ask(session.Close, 0, "")
	<-ended
	if held != "<a>" || written.Load() > session.MaxData {
		t.Errorf("the writes got %q, and the process wrote %d bytes unread", held, written.Load())
	}
}

func TestASessionAllowsOnlyWhatWasRecorded(t *testing.T) {
	idle := &fakeAccess{process: func(context.Context, workload.Stdio) int { return 0 }}
	one, forward := open(t, idle, exec), open(t, idle, session.Spec{Kind: events.SessionPortForward, Ports: []int32{80}})
	one.ask(session.Start, 0, "")
	for name, response := range map[string]session.Response{
		"a second process": one.Serve(session.Request{Session: "s", Op: session.Start, Stream: 2}),
		"another port":     forward.Serve(session.Request{Session: "s", Op: session.Start, Stream: 1, Port: 22}),
		"another session":  one.Serve(session.Request{Session: "guess", Op: session.Read, Stream: 1, Seq: 1}),
	} {
		if len(response) != 1 || response[0].Kind != session.Failure {
			t.Errorf("%s got %v", name, response)
		}
	}
}

func TestAScrubLingersOnlyForItsOwnPod(t *testing.T) {
	u := open(t, &fakeAccess{process: func(context.Context, workload.Stdio) int { return 0 }}, exec)
	u.ask(session.Start, 0, "")
	lingers := func(claim events.Claim, patience time.Duration) bool {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		u.Linger(ctx, claim)
		return ctx.Err() != nil
	}
	if lingers(events.Claim{Slot: "another"}, testbed.Timeout/10) || !lingers(events.Claim{}, 10*time.Millisecond) {
		t.Error("it waits for another pod's session, or not for its own")
	}
}

type stuckAccess struct{ workload.Access }

func (stuckAccess) Exec(ctx context.Context, _ events.Claim, _ string, _ workload.Command, _ workload.Stdio) (int, error) {
	<-ctx.Done()
	return 137, ctx.Err()
}

func TestAnExecEndsAtItsTimeout(t *testing.T) {
	u := user{sessions.New(stuckAccess{})}
	testbed.Must(t, u.Open("s", events.Claim{}, session.Spec{Kind: events.SessionExec, TimeoutSeconds: 1}))
	defer u.ask(session.Close, 0, "")
	u.ask(session.Start, 0, "")
	var got string
	testbed.Eventually(t, "the exec ends", func() bool {
		got = u.ask(session.Read, 1, "")
		return got != "<a>"
	})
	if end := endNow(u.Sessions, "s"); got != "<t>" || end.Reason != events.SessionTimedOut {
		t.Errorf("got %q, and the end %+v", got, end)
	}
}
