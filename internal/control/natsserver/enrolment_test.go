package natsserver_test

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func (w world) applicant(t *testing.T) (conn *nats.Conn, public string) {
	key := newKey(t)
	public, _ = key.PublicKey()
	return w.connect(t, signedBy(key, key), nats.Token(agentrpc.EnrolLogin), nats.NoReconnect()), public
}

func TestAVisitorGetsOneAnswerInItsOwnInbox(t *testing.T) {
	w := start(t)
	testbed.Must(t, w.ServeEnrolment(w.Conn, func(key string, question []byte) []byte { return append([]byte(key), question...) }))
	testbed.Must(t, w.Conn.Flush())
	conn, key := w.applicant(t)
	inbox, err := conn.SubscribeSync(agentrpc.EnrolInbox(key))
	testbed.Must(t, err)
	testbed.Must(t, conn.PublishRequest(agentrpc.EnrolSubject(key), "cell.log.node.forged", []byte("?")))
	if answer, err := inbox.NextMsg(testbed.Timeout); err != nil || string(answer.Data) != key+"?" {
		t.Fatalf("got %v, %v", answer, err)
	}
	w.wantLogUntouched(t)
	testbed.Must(t, conn.Publish(agentrpc.EnrolSubject(key), nil))
	if _, err := inbox.NextMsg(testbed.Timeout); !errors.Is(err, nats.ErrConnectionClosed) {
		t.Errorf("a second question gave %v", err)
	}
}

func TestAVisitorCanDoNothingElse(t *testing.T) {
	w := start(t)
	conn, _ := w.applicant(t)
	_, other := w.applicant(t)
	for _, subject := range []string{
		agentrpc.EnrolSubject(other), agentrpc.EnrolInbox(other), "cell.cmd.pod.create", "cell.log.node.n", "cell.agent.lobby.from.heartbeat",
	} {
		testbed.Must(t, conn.Publish(subject, nil))
		if !denied(t, conn, subject) {
			t.Errorf("a visitor may publish to %s", subject)
		}
	}
	for _, subject := range []string{
		agentrpc.EnrolInbox(other), agentrpc.EnrolInbox("*"), agentrpc.EnrolSubject("*"), "cell.agent.lobby.to.*", ">",
	} {
		_, err := conn.SubscribeSync(subject)
		testbed.Must(t, err)
		if !denied(t, conn, subject) {
			t.Errorf("a visitor may subscribe to %s", subject)
		}
	}
}

func TestTheLobbyIsBoundedAndEmptiesItself(t *testing.T) {
	t.Parallel()
	w := start(t)
	first, _ := w.applicant(t)
	enter := func() error {
		key := newKey(t)
		conn, err := nats.Connect(w.URL(), signedBy(key, key), nats.Token(agentrpc.EnrolLogin))
		conn.Close()
		return err
	}
	testbed.Eventually(t, "the lobby is full, though its visitors have left", func() bool { return errors.Is(enter(), nats.ErrAuthorization) })
	w.cell(t)
	testbed.Eventually(t, "the first visitor is shown out", first.IsClosed)
	testbed.Eventually(t, "there is room again", func() bool { return enter() == nil })
}

func TestCutOffClosesEveryConnectionOfOneKey(t *testing.T) {
	w := start(t)
	key, bystander := newKey(t), w.cell(t)
	options := []nats.Option{signedBy(key, key), nats.Token("ok"), nats.NoReconnect()}
	one, two := w.connect(t, options...), w.connect(t, options...)
	public, _ := key.PublicKey()
	w.CutOff(public)
	testbed.Eventually(t, "both are closed", func() bool { return one.IsClosed() && two.IsClosed() })
	if err := bystander.Flush(); err != nil || bystander.Stats().Reconnects > 0 {
		t.Errorf("another key was cut off: %v", err)
	}
}
