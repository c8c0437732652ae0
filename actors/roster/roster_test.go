package roster

import (
	"fmt"
	"testing"
	"time"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

func TestAnAccountIsUsedAgainOnlyWhenAllOthersHaveBeen(t *testing.T) {
	var s State
	do := func(command reactor.Message) (account int, err error) {
		decision, err := Rules{}.Decide(s, command, time.Time{})
		for _, event := range decision.Events {
			s = Rules{}.Evolve(s, event, events.Commit{})
			added, _ := event.(events.UserAdded)
			account = added.Account
		}
		return account, err
	}
	add := func(name string, want int) {
		t.Helper()
		if account, err := do(protocol.AddUser{User: events.User{Name: name, Key: name}}); account != want || (err == nil) != (want > 0) {
			t.Fatalf("%s gets the account %d, %v; want %d", name, account, err, want)
		}
	}
	for i := range access.MaxUsers {
		add(fmt.Sprint("user", i+1), i+1)
		if i == 6 || i == 9 {
			if _, err := do(protocol.RemoveUser{Name: fmt.Sprint("user", 13-i)}); err != nil {
				t.Fatal(err)
			}
		}
	}
	add("first", 7)
	add("second", 4)
	add("third", 0)
}

func TestRoster(t *testing.T) {
	add := func(name, key string) protocol.AddUser {
		return protocol.AddUser{User: events.User{Name: name, Key: key}}
	}
	ann := rulestest.History{events.UserAdded{User: events.User{Name: "ann", Key: "first"}, Account: 1}}
	rulestest.Run(t, Rules{}, events.RosterKey, rulestest.Cases{
		"a user gets the next account":      {When: add("ann", "first"), Then: ann},
		"no two users have one name":        {Given: ann, When: add("ann", "second"), Refused: commands.AlreadyExists, Because: "already exists"},
		"no two users have one key":         {Given: ann, When: add("bo", "first"), Refused: commands.AlreadyExists, Because: "has that key"},
		"only a user who exists is removed": {Given: ann, When: protocol.RemoveUser{Name: "bo"}, Refused: commands.NotFound},
	})
}
