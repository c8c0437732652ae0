package gateway

import (
	"log/slog"
	"testing"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider"
)

func TestARehearsalHoldsNobodyUpForAQuote(t *testing.T) {
	u := &Users{Catalog: func() provider.Catalog {
		t.Fatal("a quote was worked out")
		return provider.Catalog{}
	}}
	send := func(c command) pending {
		return u.withQuote(c, &corev1.Pod{}, func() commands.Reply { return commands.Reply{OK: true} })
	}
	testbed.Must(t, rehearse(command{ctx: t.Context()}, []func(command) pending{send, send}))
}

func TestAWaitingCommandOfARemovedUserIsRefused(t *testing.T) {
	u := &Users{Log: slog.New(slog.DiscardHandler), Sender: func(*nats.Msg) (events.User, bool) { return events.User{}, false }}
	if _, err := u.begin(&nats.Msg{Subject: commands.AddUser}, command{ctx: t.Context()}); commands.CodeOf(err) != commands.Forbidden {
		t.Errorf("got %v", err)
	}
}
