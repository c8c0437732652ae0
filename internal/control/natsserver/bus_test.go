package natsserver_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/control/natsserver"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

type world struct {
	*natstest.Server
	log *eventlog.JetStream
}

// start gives a server whose log has one commit, and which admits any key that
// brings the token "ok" as the node cell-1.
func start(t *testing.T) world {
	server := natstest.Start(t, t.TempDir())
	log, err := eventlog.Open(t.Context(), server.JS, 1)
	testbed.Must(t, err)
	_, err = log.Append(t.Context(), eventlog.Entry{Key: events.NodeKey("n"), Data: []byte("first")})
	testbed.Must(t, err)
	testbed.Must(t, server.GuardReplay(server.Conn, func(events.User, events.CommandDenied) {}))
	testbed.Must(t, server.Admit(server.Conn, func(token, _ string) (string, error) {
		if token != "ok" {
			return "", errors.New("wrong token")
		}
		return "cell-1", nil
	}))
	testbed.Must(t, server.Conn.Flush())
	return world{server, log}
}

func newKey(t *testing.T) nkeys.KeyPair {
	key, err := nkeys.CreateUser()
	testbed.Must(t, err)
	return key
}

func signedBy(claimed, signer nkeys.KeyPair) nats.Option {
	public, _ := claimed.PublicKey()
	return nats.Nkey(public, signer.Sign)
}

func (w world) connect(t *testing.T, options ...nats.Option) *nats.Conn {
	conn, err := nats.Connect(w.URL(), append(options, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...)
	testbed.Must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func (w world) admin(t *testing.T) *nats.Conn { return w.connect(t, signedBy(w.Admin, w.Admin)) }

func (w world) cell(t *testing.T) *nats.Conn {
	key := newKey(t)
	return w.connect(t, signedBy(key, key), nats.Token("ok"), nats.CustomInboxPrefix(agentrpc.Inbox("cell-1")))
}

func (w world) wantLogUntouched(t *testing.T) {
	t.Helper()
	// This append queues behind whatever else has reached the stream.
	seq, err := w.log.Append(t.Context(), eventlog.Entry{Key: events.NodeKey("n"), Prev: 1})
	if err != nil || seq != 2 {
		t.Errorf("the log has changed: an append gives %d, %v", seq, err)
	}
}

// denied reports whether the server answered the last action with a violation.
func denied(t *testing.T, conn *nats.Conn, subject string) bool {
	testbed.Must(t, conn.Flush())
	err := conn.LastError()
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), `"`+subject+`"`)
}

func TestEveryWriteIsSynced(t *testing.T) {
	if !natsserver.SyncsAlways(start(t).Bus) {
		t.Error("the server would acknowledge writes before syncing them")
	}
}

func TestOnlyKnownKeysConnect(t *testing.T) {
	w := start(t)
	stranger, other := newKey(t), newKey(t)
	for name, options := range map[string][]nats.Option{
		"no key":                     nil,
		"a token alone":              {nats.Token("ok")},
		"a password":                 {nats.UserInfo("admin", "admin")},
		"an unknown key":             {signedBy(stranger, stranger)},
		"a wrong token":              {signedBy(stranger, stranger), nats.Token("no")},
		"somebody else's public key": {signedBy(other, stranger), nats.Token("ok")},
		"the admin's public key":     {signedBy(w.Admin, stranger)},
	} {
		if conn, err := nats.Connect(w.URL(), options...); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("%s: got %v, want a refusal", name, err)
			conn.Close()
		}
	}
}

func TestOnlyTheControllerWritesTheLog(t *testing.T) {
	w := start(t)
	for who, conn := range map[string]*nats.Conn{"the admin": w.admin(t), "a cell": w.cell(t)} {
		for _, subject := range []string{
			"cell.log.node.n", "cell.state.pod.default.web", "cell.events.node.n", "cell.output.default.web.u.c.1-0",
			"cell.agent.cell-2.from.report", "cell.agent.cell-1.to.start", "$SYS.REQ.USER.AUTH",
			"$JS.API.STREAM.PURGE.CELL_LOG", "$JS.API.STREAM.DELETE.CELL_LOG", "$JS.API.STREAM.UPDATE.CELL_LOG",
			"$JS.API.STREAM.MSG.DELETE.CELL_LOG", "$JS.API.STREAM.CREATE.OTHER", "$JS.API.CONSUMER.DURABLE.CREATE.CELL_LOG.d",
		} {
			testbed.Must(t, conn.PublishRequest(subject, conn.NewInbox(), []byte("{}")))
			if !denied(t, conn, subject) {
				t.Errorf("%s may publish to %s", who, subject)
			}
		}
	}
	w.wantLogUntouched(t)
}

func TestAUsersReplySubjectCannotReachTheLog(t *testing.T) {
	w := start(t)
	admin := w.admin(t)
	answers, err := admin.SubscribeSync("cell.log.node.forged")
	testbed.Must(t, err)
	testbed.Must(t, admin.PublishRequest("$JS.API.STREAM.INFO.CELL_LOG", "cell.log.node.forged", nil))
	_, err = answers.NextMsgWithContext(t.Context())
	testbed.Must(t, err)
	w.wantLogUntouched(t)
}

func TestACellHearsOnlyItsOwnSubjects(t *testing.T) {
	w := start(t)
	cell := w.cell(t)
	for subject, allowed := range map[string]bool{
		"cell.agent.cell-1.to.*": true, "_CELL.cell-1.x": true,
		"cell.agent.cell-2.to.*": false, "cell.agent.*.to.*": false, "_CELL.cell-2.x": false, agentrpc.SharedInbox + ".x": false,
		"_INBOX.>": false, "cell.cmd.>": false, "cell.state.>": false, "cell.log.>": false, ">": false,
	} {
		_, err := cell.SubscribeSync(subject)
		testbed.Must(t, err)
		if denied(t, cell, subject) == allowed {
			t.Errorf("subscribing to %s: allowed should be %v", subject, allowed)
		}
	}
	for _, subject := range []string{"cell.cmd.pod.create", "cell.query.pod.list", "cell.replay.CELL_LOG.x", "$JS.API.STREAM.INFO.CELL_LOG"} {
		testbed.Must(t, cell.Publish(subject, nil))
		if !denied(t, cell, subject) {
			t.Errorf("a cell may publish to %s", subject)
		}
	}
}

func TestTheSenderCannotBeForged(t *testing.T) {
	w := start(t)
	received, err := w.Conn.SubscribeSync("cell.cmd.>")
	testbed.Must(t, err)
	testbed.Must(t, w.Conn.Flush())
	forged := []string{`{"acc":"OPS","user":"somebody"}`}
	msg := &nats.Msg{Subject: "cell.cmd.pod.create", Header: nats.Header{"Nats-Request-Info": forged, "nats-request-info": forged}}
	for conn, want := range map[*nats.Conn]bool{w.admin(t): true, w.Conn: false} {
		testbed.Must(t, conn.PublishMsg(msg))
		got, err := received.NextMsgWithContext(t.Context())
		testbed.Must(t, err)
		if user, known := w.Sender(got); known != want || (known && user.Name != "admin") {
			t.Errorf("the sender is %v, %v; want known to be %v", user, known, want)
		}
	}
}

func TestUsersReplayButKeepNoConsumer(t *testing.T) {
	w := start(t)
	js, err := jetstream.New(w.admin(t))
	testbed.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	reader, err := js.OrderedConsumer(ctx, events.Stream, jetstream.OrderedConsumerConfig{})
	testbed.Must(t, err)
	if msg, err := reader.Next(); err != nil || string(msg.Data()) != "first" {
		t.Errorf("the replay gave %v, %v", msg, err)
	}
	for want, config := range map[string]jetstream.ConsumerConfig{
		"durable":         {Durable: "d"},
		"stay idle":       {InactiveThreshold: 1000 * time.Hour},
		"ack_wait":        {AckWait: 1000 * time.Hour},
		"backoff":         {BackOff: []time.Duration{1000 * time.Hour}},
		"priorities":      {PriorityPolicy: jetstream.PriorityPolicyPinned, PriorityGroups: []string{"g"}},
		"deliver_subject": {DeliverSubject: "cell.log.node.forged"},
	} {
		if _, err := js.CreateConsumer(ctx, events.Stream, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a consumer with %s: got %v", want, err)
		}
	}
	w.wantLogUntouched(t)
}

func TestAUserWithAllTheirReadersLeavesTheControllerItsOwn(t *testing.T) {
	w := start(t)
	js, err := jetstream.New(w.admin(t))
	testbed.Must(t, err)
	config := jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, InactiveThreshold: time.Hour}
	create := func(js jetstream.JetStream) error {
		// The client's own timeout of 5 s is too short for a busy machine.
		ctx, cancel := context.WithTimeout(t.Context(), testbed.Timeout)
		defer cancel()
		_, err := js.CreateConsumer(ctx, events.Stream, config)
		return err
	}
	first, err := js.CreateConsumer(t.Context(), events.Stream, config)
	for made := 1; made < natsserver.MaxConsumers && err == nil; made++ {
		err = create(js)
	}
	testbed.Must(t, err)
	if err := create(js); err == nil || !strings.Contains(err.Error(), "4096 consumers") {
		t.Errorf("one too many gives %v", err)
	}
	testbed.Must(t, create(w.JS))
	testbed.Must(t, js.DeleteConsumer(t.Context(), events.Stream, first.CachedInfo().Name))
	testbed.Eventually(t, "there is room again", func() bool { return create(js) == nil })
}

func TestAReplyThatIsTooLargeToPassOnIsAnError(t *testing.T) {
	w := start(t)
	// No real commit is this large. It stands in for a list of very many subjects, which is slow to make.
	seq, err := w.log.Append(t.Context(), eventlog.Entry{Key: events.NodeKey("large"), Data: make([]byte, natsserver.MaxPayload*7/8)})
	testbed.Must(t, err)
	js, err := jetstream.New(w.admin(t), jetstream.WithDefaultTimeout(testbed.Timeout))
	testbed.Must(t, err)
	stream, err := js.Stream(t.Context(), events.Stream)
	testbed.Must(t, err)
	_, err = stream.GetMsg(t.Context(), seq)
	if refusal, is := errors.AsType[*jetstream.APIError](err); !is || refusal.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("got %v", err)
	}
}

func TestListenSaysWhatIsWrong(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	defer taken.Close()
	for address, want := range map[string]string{
		taken.Addr().String(): "busy", "0.0.0.0:4222": "not on loopback", ":4222": "not on loopback",
		"4222": "HOST:PORT", "127.0.0.1:70000": "HOST:PORT",
	} {
		if err := natsserver.CheckListen(address, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
}
