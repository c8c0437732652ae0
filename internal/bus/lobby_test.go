package bus_test

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/testbed"
	"github.com/cellactor/cellactor/internal/wire"
)

func (w world) visitor(t *testing.T) (conn *nats.Conn, public string) {
	key := newKey(t)
	public, _ = key.PublicKey()
	return w.connect(t, signedBy(key, key), nats.Token(wire.LobbyLogin), nats.NoReconnect()), public
}

func TestAVisitorGetsOneAnswerInItsOwnInbox(t *testing.T) {
	w := start(t)
	testbed.Must(t, w.ServeLobby(w.Conn, func(key string, question []byte) []byte { return append([]byte(key), question...) }))
	testbed.Must(t, w.Conn.Flush())
	conn, key := w.visitor(t)
	inbox, err := conn.SubscribeSync(wire.LobbyInbox(key))
	testbed.Must(t, err)
	testbed.Must(t, conn.PublishRequest(wire.LobbySubject(key), "cell.log.node.forged", []byte("?")))
	if answer, err := inbox.NextMsg(testbed.Patience); err != nil || string(answer.Data) != key+"?" {
		t.Fatalf("got %v, %v", answer, err)
	}
	w.wantLogUntouched(t)
	testbed.Must(t, conn.Publish(wire.LobbySubject(key), nil))
	if _, err := inbox.NextMsg(testbed.Patience); !errors.Is(err, nats.ErrConnectionClosed) {
		t.Errorf("a second question gave %v", err)
	}
}

func TestAVisitorCanDoNothingElse(t *testing.T) {
	w := start(t)
	conn, _ := w.visitor(t)
	_, other := w.visitor(t)
	for _, subject := range []string{wire.LobbySubject(other), wire.LobbyInbox(other), "cell.cmd.pod.create", "cell.log.node.n", "cell.agent.lobby.from.heartbeat"} {
		testbed.Must(t, conn.Publish(subject, nil))
		if !denied(t, conn, subject) {
			t.Errorf("a visitor may publish to %s", subject)
		}
	}
	for _, subject := range []string{wire.LobbyInbox(other), wire.LobbyInbox("*"), wire.LobbySubject("*"), "cell.agent.lobby.to.*", ">"} {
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
	first, _ := w.visitor(t)
	enter := func() error {
		key := newKey(t)
		conn, err := nats.Connect(w.URL(), signedBy(key, key), nats.Token(wire.LobbyLogin))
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
