package controller_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/controller"
	"github.com/cellactor/cellactor/internal/keys"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/testbed"
	"github.com/cellactor/cellactor/internal/wire"
)

// A visitor is a host's key, and what its token says of the controller.
type visitor struct {
	*rig
	keyFile    string
	invitation keys.Invitation
}

func (r *rig) visitor(invitation keys.Invitation) visitor {
	return visitor{r, filepath.Join(r.TempDir(), "key"), invitation}
}

func (v visitor) remote() uplink.Remote {
	return uplink.Remote{URL: v.controller.URL(), CA: keys.CertificatePEM(v.invitation.CA), ServerName: keys.ControllerName}
}

func (v visitor) ask(question wire.Question) wire.Answer {
	answer, err := uplink.AskLobby(v.Context(), v.keyFile, v.remote(), question)
	if err != nil {
		v.Error(err)
	}
	return answer
}

func (v visitor) join(question wire.Question) wire.Answer {
	question.Ticket = v.invitation.Ticket
	return v.ask(question)
}

func (v visitor) wantJoin(question wire.Question, name string) {
	v.Helper()
	if answer := v.join(question); answer.Node != name || answer.Heartbeat != v.options.Config.Health.Heartbeat {
		v.Fatalf("got %+v (%v), want to join as %s", answer, answer.Error, name)
	}
}

func (v visitor) wantRefusal(question wire.Question, says string) {
	v.Helper()
	if answer := v.join(question); answer.Error == nil || !strings.Contains(answer.Error.Message, says) {
		v.Errorf("got %+v (%v), want %q", answer, answer.Error, says)
	}
}

func (v visitor) login(name string, more ...nats.Option) (*nats.Conn, error) {
	key, err := nats.NkeyOptionFromSeed(v.keyFile)
	testbed.Must(v, err)
	conn, err := nats.Connect(v.controller.URL(), append(more, key, nats.Token(wire.HostLogin+name), nats.CustomInboxPrefix(wire.Inbox(name)), nats.NoReconnect())...)
	v.Cleanup(conn.Close)
	return conn, err
}

func (r *rig) newHost(name string) visitor {
	r.Helper()
	v := r.visitor(r.invite(""))
	v.wantJoin(wire.Question{Node: name}, name)
	return v
}

func (r *rig) member(name string) (visitor, *nats.Conn) {
	r.Helper()
	v := r.newHost(name)
	conn, err := v.login(name)
	testbed.Must(r, err)
	return v, conn
}

func TestTheLobbySaysWhatIsWrongWithAToken(t *testing.T) {
	r := start(t)
	box := wire.Question{Hostname: "box"}
	first, _ := r.member("box")
	r.visitor(first.invitation).wantRefusal(box, "used already, by the node box")
	r.visitor(r.invite("ttl: 1ns")).wantRefusal(box, "expired")
	r.visitor(r.invite("node: other")).wantRefusal(wire.Question{Node: "third"}, "is for the node other, not third")
	wrong := r.visitor(r.invite(""))
	wrong.invitation.Proof = first.invitation.Proof
	wrong.wantRefusal(box, "the token is wrong")

	second := r.visitor(r.invite(""))
	second.wantRefusal(box, "box has joined with another key")
	second.wantRefusal(wire.Question{Hostname: "my_box"}, "choose one with --name")
	if _, err := second.login("box"); err == nil {
		t.Error("a refused key logged in")
	}
	second.wantJoin(wire.Question{Node: "spared"}, "spared")
}

func TestAHostsName(t *testing.T) {
	r := start(t)
	_, err := r.client.RegisterNode(t.Context(), commands.Host{Name: "rack-1", Address: "fd00::7"}, client.WriteOptions{})
	testbed.Must(t, err)
	r.accept(commands.RegisterNode, "{name: rack-2}")
	atRack := wire.Question{Hostname: "Rack-2", Addresses: []string{"10.0.0.1", "fd00::7"}}
	named := atRack
	named.Node = "chosen"
	r.visitor(r.invite("")).wantJoin(named, "chosen")
	r.visitor(r.invite("node: invited")).wantJoin(atRack, "invited")

	v := r.visitor(r.invite(""))
	v.wantJoin(atRack, "rack-1")
	r.restart()
	v.wantJoin(atRack, "rack-1")
	v.invitation = r.invite("")
	v.wantRefusal(wire.Question{Node: "twin"}, "joined as rack-1 already")
	r.visitor(v.invitation).wantJoin(atRack, "rack-2")
}

func TestOneTokenLetsOneOfManyIn(t *testing.T) {
	r := start(t)
	invitation := r.invite("")
	var all sync.WaitGroup
	for i := range 8 {
		v := r.visitor(invitation)
		all.Go(func() { v.join(wire.Question{Node: fmt.Sprint("box-", i)}) })
	}
	all.Wait()
	if joins := eventsOf[events.NodeJoined](r, ""); len(joins) != 1 {
		t.Errorf("%d hosts joined", len(joins))
	}
}

func TestAJoinThatWasCutShortIsFinished(t *testing.T) {
	var crashing atomic.Bool
	reached := make(chan struct{}, 1)
	r := start(t, func(o *controller.Options) {
		o.Intercept = func(next controller.Outside) controller.Outside {
			return func(ctx context.Context, request reactor.Request) (reactor.Result, error) {
				if a, is := request.Message.(shell.Append); is && a.Entry.Key.Kind == events.KindNode && crashing.Load() {
					reached <- struct{}{}
					<-ctx.Done()
					return nil, ctx.Err()
				}
				return next(ctx, request)
			}
		}
	})
	v := r.visitor(r.invite(""))
	crashing.Store(true)
	var first sync.WaitGroup
	remote := v.remote()
	first.Go(func() {
		_, _ = uplink.AskLobby(t.Context(), v.keyFile, remote, wire.Question{Ticket: v.invitation.Ticket, Node: "box"})
	})
	<-reached
	crashing.Store(false)
	r.restart()
	first.Wait()
	if len(eventsOf[events.TokenUsed](r, "")) != 1 || len(r.nodes()) != 0 {
		t.Fatal("the controller did not stop between the two commits")
	}
	v.wantJoin(wire.Question{Hostname: "another"}, "box")
}

func TestDeletingANodeCutsItsKeyOffForGood(t *testing.T) {
	r := start(t)
	v, conn := r.member("box")
	cellKey := newKey(t)
	cell, err := r.joinAs("guest", cellKey)
	testbed.Must(t, err)
	standing := wire.Question{Node: "box"}
	if answer := v.ask(standing); answer.Error != nil || answer.Deleted {
		t.Errorf("a member hears %+v", answer)
	}
	r.accept(commands.DeleteNode, "name: box")
	r.accept(commands.DeleteNode, "name: guest")
	testbed.Eventually(t, "both are cut off", func() bool { return !conn.IsConnected() && !cell.IsConnected() })

	r.member("box")
	for range 2 {
		_, hostErr := v.login("box")
		_, cellErr := r.joinAs("guest", cellKey)
		if !errors.Is(hostErr, nats.ErrAuthorization) || !errors.Is(cellErr, nats.ErrAuthorization) || !v.ask(standing).Deleted {
			t.Errorf("the logins give %v and %v, and the lobby %+v", hostErr, cellErr, v.ask(standing))
		}
		r.restart()
	}
	for _, name := range []string{"box", "guest", "unheard-of", "not.a/name"} {
		if answer := r.visitor(v.invitation).ask(wire.Question{Node: name}); answer.Deleted || cmp.Or(answer.Error, &commands.Error{}).Code != commands.NotFound {
			t.Errorf("a key that the log does not know hears %+v of %s", answer, name)
		}
	}
}

func TestWhatAHostSaysOfItselfIsCheckedAndBounded(t *testing.T) {
	r := start(t)
	_, conn := r.member("box")
	beat := func(info string) string {
		answer, err := conn.Request(wire.Subject("box", wire.FromAgent, "heartbeat"), []byte(`{"node": "box", "info": {`+info+`}}`), testbed.Patience)
		testbed.Must(t, err)
		return string(answer.Data)
	}
	awaitReady := func(want corev1.ConditionStatus) (last events.ReadinessChanged) {
		testbed.Eventually(t, "Ready is "+string(want), func() bool {
			if changes := eventsOf[events.ReadinessChanged](r, "box"); len(changes) > 0 {
				last = changes[len(changes)-1]
			}
			return last.Ready == want
		})
		return last
	}
	if got := beat(`"capacity": {"cpu": "1e-999999999"}`); !strings.Contains(got, "exponent") {
		t.Errorf("got %s", got)
	}
	for _, info := range []string{
		`"slots": 257`, `"address": "box"`, `"addresses": [` + strings.Repeat(`"10.0.0.1",`, wire.MaxAddresses) + `"::1"]`, `"architecture": "a b"`,
		`"agentVersion": "\u001b[2J"`, `"capacity": {"cpu": "-1"}`, `"capacity": {"gold": "1"}`,
	} {
		beat(`"slots": 2`)
		awaitReady(corev1.ConditionTrue)
		beat(info)
		if got := awaitReady(corev1.ConditionFalse); got.Info != nil || !strings.Contains(got.Message, "cannot be used") {
			t.Errorf("%.40s: %+v", info, got)
		}
	}
}
