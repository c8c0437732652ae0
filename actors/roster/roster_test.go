package roster

import (
	"fmt"
	"testing"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/access"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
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
		if add(fmt.Sprint("user", i+1), i+1); i == 6 || i == 9 {
			if _, err := do(protocol.RemoveUser{Name: fmt.Sprint("user", 13-i)}); err != nil {
				t.Fatal(err)
			}
		}
	}
	add("first", 7)
	add("second", 4)
	add("third", 0)
}
