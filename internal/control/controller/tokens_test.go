package controller_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func (r *rig) makeJoinToken(body string) keys.JoinToken {
	r.Helper()
	joinToken, err := keys.ParseJoinToken(r.accept(commands.CreateToken, body).Token)
	testbed.Must(r, err)
	return joinToken
}

func TestATokenSaysWhereToGoAndStaysOutOfTheLog(t *testing.T) {
	r := start(t)
	reply := r.accept(commands.CreateToken, "")
	joinToken, err := keys.ParseJoinToken(reply.Token)
	testbed.Must(t, err)
	if joinToken.URL != strings.Replace(r.controller.URL(), "nats:", "tls:", 1) || len(reply.Warnings) != 1 ||
		!strings.Contains(reply.Warnings[0], "--listen 0.0.0.0:") {
		t.Errorf("the token leads to %s, with the warnings %q", joinToken.URL, reply.Warnings)
	}
	if got := r.makeJoinToken(`{"url": "box.example"}`).URL; got != "tls://box.example:4222" {
		t.Errorf("the token leads to %s", got)
	}
	if left := time.Until(eventsOf[events.TokenIssued](r, joinToken.ID)[0].ExpiresAt); left > 15*time.Minute || left < 13*time.Minute {
		t.Errorf("it is good for %s", left)
	}
	if log, err := json.Marshal(r.commits()); err != nil || strings.Contains(string(log), joinToken.Proof) {
		t.Errorf("the log has the secret, or %v", err)
	}
}

func TestARepeatGivesTheSameTokenAndADryRunNone(t *testing.T) {
	r := start(t)
	if dry := r.accept(commands.CreateToken, "", commands.HeaderDryRun, "true"); dry.Token != "" || r.logLength() != 0 {
		t.Errorf("a dry run gave %+v", dry)
	}
	ask := func(id string) string {
		return r.accept(commands.CreateToken, "url: box", commands.HeaderMessageID, id).Token
	}
	first := ask("a")
	r.restart()
	if ask("a") != first || ask("b") == first || len(eventsOf[events.TokenIssued](r, "")) != 2 {
		t.Error("the message's ID does not decide which token it gets")
	}
}

func TestAWishForATokenIsChecked(t *testing.T) {
	r := start(t)
	for body, field := range map[string]string{
		"ttl: 24h1s": "ttl", "ttl: -1s": "ttl", "node: Box": "node", "node: " + strings.Repeat("a", 64): "node", "url: http://box": "url",
	} {
		if got := r.refuse(commands.Invalid, commands.CreateToken, body); got.Field != field {
			t.Errorf("%s: %+v", body, got)
		}
	}
	r.makeJoinToken("ttl: 24h")
}
