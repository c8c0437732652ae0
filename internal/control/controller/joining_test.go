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
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// A visitor is a host's key, and what its token says of the controller.
type applicant struct {
	*rig
	keyFile   string
	joinToken keys.JoinToken
}

func (r *rig) applicant(joinToken keys.JoinToken) applicant {
	return applicant{r, filepath.Join(r.TempDir(), "key"), joinToken}
}

func (v applicant) remote() uplink.Remote {
	return uplink.Remote{URL: v.controller.URL(), CA: keys.CertificatePEM(v.joinToken.CA), ServerName: keys.ControllerName}
}

func (v applicant) ask(request agentrpc.JoinRequest) agentrpc.Answer {
	answer, err := uplink.Enrol(v.Context(), v.keyFile, v.remote(), request)
	if err != nil {
		v.Error(err)
	}
	return answer
}

func (v applicant) join(request agentrpc.JoinRequest) agentrpc.Answer {
	request.SignedID = v.joinToken.SignedID
	return v.ask(request)
}

func (v applicant) wantJoin(request agentrpc.JoinRequest, name string) {
	v.Helper()
	if answer := v.join(request); answer.Node != name || answer.Heartbeat != v.options.Config.Health.Heartbeat {
		v.Fatalf("got %+v (%v), want to join as %s", answer, answer.Error, name)
	}
}

func (v applicant) wantRefusal(request agentrpc.JoinRequest, says string) {
	v.Helper()
	if answer := v.join(request); answer.Error == nil || !strings.Contains(answer.Error.Message, says) {
		v.Errorf("got %+v (%v), want %q", answer, answer.Error, says)
	}
}

func (v applicant) login(name string, more ...nats.Option) (*nats.Conn, error) {
	key, err := nats.NkeyOptionFromSeed(v.keyFile)
	testbed.Must(v, err)
	conn, err := nats.Connect(v.controller.URL(),
		append(more, key, nats.Token(agentrpc.HostLogin+name), nats.CustomInboxPrefix(agentrpc.Inbox(name)), nats.NoReconnect())...)
	v.Cleanup(conn.Close)
	return conn, err
}

func (r *rig) newHost(name string) applicant {
	r.Helper()
	v := r.applicant(r.makeJoinToken(""))
	v.wantJoin(agentrpc.JoinRequest{Node: name}, name)
	return v
}

func (r *rig) member(name string) (applicant, *nats.Conn) {
	r.Helper()
	v := r.newHost(name)
	conn, err := v.login(name)
	testbed.Must(r, err)
	return v, conn
}

func TestTheLobbySaysWhatIsWrongWithAToken(t *testing.T) {
	r := start(t)
	box := agentrpc.JoinRequest{Hostname: "box"}
	first, _ := r.member("box")
	r.applicant(first.joinToken).wantRefusal(box, "used already, by the node box")
	r.applicant(r.makeJoinToken("ttl: 1ns")).wantRefusal(box, "expired")
	r.applicant(r.makeJoinToken("node: other")).wantRefusal(agentrpc.JoinRequest{Node: "third"}, "is for the node other, not third")
	wrong := r.applicant(r.makeJoinToken(""))
	wrong.joinToken.Proof = first.joinToken.Proof
	wrong.wantRefusal(box, "the token is wrong")

	second := r.applicant(r.makeJoinToken(""))
	second.wantRefusal(box, "box has joined with another key")
	second.wantRefusal(agentrpc.JoinRequest{Hostname: "my_box"}, "choose one with --name")
	if _, err := second.login("box"); err == nil {
		t.Error("a refused key logged in")
	}
	second.wantJoin(agentrpc.JoinRequest{Node: "spared"}, "spared")
}

func TestAHostsName(t *testing.T) {
	r := start(t)
	_, err := r.client.RegisterNode(t.Context(), commands.Host{Name: "rack-1", Address: "fd00::7"}, client.WriteOptions{})
	testbed.Must(t, err)
	r.accept(commands.RegisterNode, "{name: rack-2}")
	atRack := agentrpc.JoinRequest{Hostname: "Rack-2", Addresses: []string{"10.0.0.1", "fd00::7"}}
	named := atRack
	named.Node = "chosen"
	r.applicant(r.makeJoinToken("")).wantJoin(named, "chosen")
	r.applicant(r.makeJoinToken("node: invited")).wantJoin(atRack, "invited")

	v := r.applicant(r.makeJoinToken(""))
	v.wantJoin(atRack, "rack-1")
	r.restart()
	v.wantJoin(atRack, "rack-1")
	v.joinToken = r.makeJoinToken("")
	v.wantRefusal(agentrpc.JoinRequest{Node: "twin"}, "joined as rack-1 already")
	r.applicant(v.joinToken).wantJoin(atRack, "rack-2")
}

func TestOneTokenLetsOneOfManyIn(t *testing.T) {
	r := start(t)
	joinToken := r.makeJoinToken("")
	var all sync.WaitGroup
	for i := range 8 {
		v := r.applicant(joinToken)
		all.Go(func() { v.join(agentrpc.JoinRequest{Node: fmt.Sprint("box-", i)}) })
	}
	all.Wait()
	if joins := eventsOf[events.NodeJoined](r, ""); len(joins) != 1 {
		t.Errorf("%d hosts joined", len(joins))
	}
}

func TestAJoinThatWasCutShortIsFinished(t *testing.T) {
	var crashing atomic.Bool
	reached := make(chan struct{}, 1)
	r := start(t, func(o *setup) {
		o.Intercept = func(next controller.Outside) controller.Outside {
			return func(ctx context.Context, request reactor.Request) (reactor.Result, error) {
				if a, is := request.Message.(entity.Append); is && a.Entry.Key.Kind == events.KindNode && crashing.Load() {
					reached <- struct{}{}
					<-ctx.Done()
					return nil, ctx.Err()
				}
				return next(ctx, request)
			}
		}
	})
	v := r.applicant(r.makeJoinToken(""))
	crashing.Store(true)
	var first sync.WaitGroup
	remote := v.remote()
	first.Go(func() {
		_, _ = uplink.Enrol(t.Context(), v.keyFile, remote, agentrpc.JoinRequest{SignedID: v.joinToken.SignedID, Node: "box"})
	})
	<-reached
	crashing.Store(false)
	r.restart()
	first.Wait()
	if len(eventsOf[events.TokenUsed](r, "")) != 1 || len(r.nodes()) != 0 {
		t.Fatal("the controller did not stop between the two commits")
	}
	v.wantJoin(agentrpc.JoinRequest{Hostname: "another"}, "box")
}

func TestDeletingANodeCutsItsKeyOffForGood(t *testing.T) {
	r := start(t)
	v, conn := r.member("box")
	cellKey := newKey(t)
	cell, err := r.joinAs("guest", cellKey)
	testbed.Must(t, err)
	standing := agentrpc.JoinRequest{Node: "box"}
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
		if answer := r.applicant(v.joinToken).ask(agentrpc.JoinRequest{Node: name}); answer.Deleted ||
			cmp.Or(answer.Error, &commands.Error{}).Code != commands.NotFound {
			t.Errorf("a key that the log does not know hears %+v of %s", answer, name)
		}
	}
}

func TestWhatAHostSaysOfItselfIsCheckedAndBounded(t *testing.T) {
	r := start(t)
	_, conn := r.member("box")
	beat := func(info string) string {
		answer, err := conn.Request(agentrpc.Subject("box", agentrpc.FromAgent, "heartbeat"),
			[]byte(`{"node": "box", "info": {`+info+`}}`), testbed.Timeout)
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
		`"slots": 257`, `"address": "box"`, `"addresses": [` + strings.Repeat(`"10.0.0.1",`, agentrpc.MaxAddresses) + `"::1"]`,
		`"architecture": "a b"`,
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
