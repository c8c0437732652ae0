package controller_test

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// runOf logs in as a process of the host box, which answers orders if it is alive.
func (v applicant) runOf(run string, alive bool) *nats.Conn {
	v.Helper()
	conn, err := v.login("box", nats.Name(run))
	testbed.Must(v, err)
	_, err = conn.Subscribe(agentrpc.Subject("box", agentrpc.ToAgent, "*"), func(msg *nats.Msg) {
		if alive {
			agentrpc.Replier(msg)(nil, nil)
		}
	})
	testbed.Must(v, errors.Join(err, conn.Flush()))
	return conn
}

func TestAKeyHasOneConnection(t *testing.T) {
	v := start(t).newHost("box")
	abandoned := v.runOf("first", true)
	current := v.runOf("first", true)
	testbed.Eventually(t, "the older connection is closed", abandoned.IsClosed)

	if _, err := v.login("box", nats.Name("copy")); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("a copy's login gives %v", err)
	}
	for run, want := range map[string]bool{"first": false, "copy": true} {
		if answer := v.ask(agentrpc.JoinRequest{Node: "box", Run: run}); answer.Displaced != want || answer.Deleted {
			t.Errorf("the run %s hears %+v", run, answer)
		}
	}
	testbed.Must(t, current.Flush())
}

func TestAConnectionThatNobodyAnswersOnGivesWay(t *testing.T) {
	v := start(t).newHost("box")
	dead := v.runOf("before the power cut", false)
	if answer := v.ask(agentrpc.JoinRequest{Node: "box", Run: "after"}); answer.Displaced || answer.Error != nil {
		t.Errorf("the next run hears %+v", answer)
	}
	testbed.Eventually(t, "the dead connection is closed", dead.IsClosed)
	v.runOf("after", true)
}
