package controller_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// joinAs logs in with the token that a machine of that name would have been given.
func (r *rig) joinAs(node string, key nkeys.KeyPair) (*nats.Conn, error) {
	secret, err := keys.Join(r.options.Dir.JoinKey())
	testbed.Must(r, err)
	token, err := secret.Token(events.Machine{ID: node, Launch: "l", Provider: "fake", Shape: events.Shape{InstanceType: "fake.small"}})
	testbed.Must(r, err)
	public, err := key.PublicKey()
	testbed.Must(r, err)
	conn, err := nats.Connect(r.controller.URL(), nats.Nkey(public, key.Sign), nats.Token(token), nats.CustomInboxPrefix(agentrpc.Inbox(node)))
	r.Cleanup(conn.Close)
	return conn, err
}

func newKey(t *testing.T) nkeys.KeyPair {
	key, err := nkeys.CreateUser()
	testbed.Must(t, err)
	return key
}

func TestATokenBindsOneKey(t *testing.T) {
	r := start(t)
	key := newKey(t)
	for range 2 {
		_, err := r.joinAs("guest", key)
		testbed.Must(t, err)
		if _, err := r.joinAs("guest", newKey(t)); err == nil {
			t.Error("a second key joined with the same token")
		}
		r.restart()
	}
	if joins := eventsOf[events.NodeJoined](r, "guest"); len(joins) != 1 {
		t.Errorf("the node joined %d times", len(joins))
	}
}

func TestACellSpeaksOnlyForItself(t *testing.T) {
	r := start(t)
	created := r.accept(commands.CreatePod, service("web"))
	r.await(created, commands.StageRunning)
	claim := eventsOf[events.NodeChosen](r, "web")[0].Claim
	guest, err := r.joinAs("guest", newKey(t))
	testbed.Must(t, err)

	forged := protocol.Report{Claim: claim, Revision: 1 << 60, Status: corev1.PodStatus{Phase: corev1.PodFailed}}
	body, err := json.Marshal(forged)
	testbed.Must(t, err)
	testbed.Must(t, guest.PublishRequest(agentrpc.Subject("guest", agentrpc.FromAgent, "report"), "cell.log.pod.default.forged", body))
	_, reportErr := agentrpc.Request(t.Context(), guest, "guest", agentrpc.FromAgent, forged)
	_, beatErr := agentrpc.Request(t.Context(), guest, "guest", agentrpc.FromAgent, protocol.Heartbeat{Node: claim.Node, Problem: "lies"})
	_, outputErr := agentrpc.Request(t.Context(), guest, "guest", agentrpc.FromAgent, agentrpc.Output{Claim: claim})
	for _, err := range []error{reportErr, beatErr, outputErr} {
		if err == nil || !strings.Contains(err.Error(), "another node") {
			t.Errorf("got %v", err)
		}
	}
	forged.Claim.Node = "guest"
	_, err = agentrpc.Request(t.Context(), guest, "guest", agentrpc.FromAgent, forged)
	testbed.Must(t, err) // It is taken for news of an attempt that is over.

	if pod := r.await(created, commands.StageRunning); pod.Status.Phase != corev1.PodRunning {
		t.Errorf("the pod is %s", pod.Status.Phase)
	}
	if commits := r.commits(); uint64(len(commits)) != r.logLength() {
		t.Errorf("the log has %d messages, and %d commits", r.logLength(), len(commits))
	}
}
