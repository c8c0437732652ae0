package sessions_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/sessions"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// CopyOut fails for any path but /out.
func (a *fakeAccess) CopyOut(_ context.Context, _ events.Claim, _, path string, _ io.Writer) error {
	if path != "/out" {
		return errors.New("no such file")
	}
	return nil
}

// endNow asks without waiting.
func endNow(ss *sessions.Sessions, id string) events.SessionEnd {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ss.AwaitEnd(ctx, session.PublicID(id))
}

func TestASessionKeepsItsFirstEnd(t *testing.T) {
	exits := func(context.Context, workload.Stdio) int { return 7 }
	isKilled := func(ctx context.Context, _ workload.Stdio) int {
		<-ctx.Done()
		return 137
	}
	because := func(reason events.SessionReason) events.SessionEnd { return events.SessionEnd{Reason: reason} }
	left := because(events.SessionClientLeft)
	copyOut := session.Spec{Kind: events.SessionCopyOut, Path: "/out"}
	type ops = []session.Op
	for name, c := range map[string]struct {
		spec    session.Spec
		process func(context.Context, workload.Stdio) int
		ops     ops
		want    events.SessionEnd
	}{
		"a command exits":        {exec, exits, ops{session.Start}, events.SessionEnd{ExitCode: new(int32(7))}},
		"its user aborts it":     {exec, isKilled, ops{session.Start, session.Abort}, left},
		"its user leaves":        {exec, isKilled, ops{session.Start, session.Close}, left},
		"a port-forward is left": {session.Spec{Kind: events.SessionPortForward}, nil, ops{session.Close}, left},
		"a copy is whole":        {copyOut, nil, ops{session.Start}, because(events.SessionCompleted)},
		"a copy fails":           {session.Spec{Kind: events.SessionCopyOut}, nil, ops{session.Start}, because(events.SessionFailed)},
	} {
		t.Run(name, func(t *testing.T) {
			u := open(t, &fakeAccess{process: c.process}, c.spec)
			if end := endNow(u.Sessions, "s"); !end.IsZero() {
				t.Fatalf("an open session has the end %+v", end)
			}
			for _, op := range c.ops {
				u.ask(op, 0, "")
			}
			first := u.AwaitEnd(t.Context(), session.PublicID("s"))
			u.ask(session.Close, 0, "")
			if diff := cmp.Diff(c.want, first) + cmp.Diff(c.want, endNow(u.Sessions, "s")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestASessionThatWasCalledLostDoesNotOpen(t *testing.T) {
	ss := sessions.New(&fakeAccess{})
	if end := endNow(ss, "late"); end.Reason != events.SessionLost || ss.Open("late", events.Claim{}, exec) == nil {
		t.Errorf("its end is %+v, or it has opened after that", end)
	}
}

func TestASessionWithoutRoomHasFailed(t *testing.T) {
	ss := sessions.New(&fakeAccess{})
	for i := range 64 {
		testbed.Must(t, ss.Open(fmt.Sprint(i), events.Claim{}, exec))
		defer ss.Serve(session.Request{Session: fmt.Sprint(i), Op: session.Close})
	}
	err := ss.Open("more", events.Claim{}, exec)
	if end := endNow(ss, "more"); err == nil || end.Reason != events.SessionFailed {
		t.Errorf("got %v, and the end %+v", err, end)
	}
}
