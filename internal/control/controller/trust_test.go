package controller_test

import (
	"fmt"
	"testing"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
)

func TestARestoreVoidsTokensAndShowsWhomItTrusts(t *testing.T) {
	r := start(t)
	r.as("ci", events.Operator, "builds")
	r.newHost("kept")
	removed := r.newHost("removed")
	spent := r.makeJoinToken("")
	backup := r.backUp()
	r.applicant(spent).wantJoin(agentrpc.JoinRequest{Node: "later"}, "later")
	r.accept(commands.DeleteNode, "name: removed")
	r.moveTo(backup)

	trusted := func(reply commands.Reply) (list []string) {
		for _, one := range reply.Trusted {
			list = append(list, one.Object+": "+one.Access)
		}
		return list
	}
	if got := trusted(r.accept(commands.Resume, "", commands.HeaderDryRun,
		"true")); fmt.Sprint(got) != "[user/ci: operator in builds node/kept: host node/removed: host]" {
		t.Errorf("the dry run lists %q", got)
	}
	r.applicant(spent).wantRefusal(agentrpc.JoinRequest{Node: "thief"}, "is void")
	r.accept(commands.DeleteNode, "name: removed")
	if got := trusted(r.accept(commands.Resume, "")); fmt.Sprint(got) != "[user/ci: operator in builds node/kept: host]" {
		t.Errorf("the resume lists %q", got)
	}

	r.applicant(spent).wantRefusal(agentrpc.JoinRequest{Node: "thief"}, "is void")
	if _, err := removed.login("removed"); err == nil {
		t.Error("the host that was removed during the pause has logged in")
	}
	r.newHost("fresh")
	r.verify()
}
