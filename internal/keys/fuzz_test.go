package keys

import (
	"testing"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/testbed"
)

func FuzzTokens(f *testing.F) {
	secret := JoinSecret("secret")
	forCell, err := secret.Token(events.Machine{ID: "cell"})
	testbed.Must(f, err)
	forHost := Invitation{URL: "tls://controller:4222", CA: []byte("ca"), Ticket: secret.Ticket("id")}.Text()
	testbed.Seed(f, 100, forCell, forHost)
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := secret.Verify(string(data)); err == nil && string(data) != forCell {
			t.Errorf("%q passes for a cell's token", data)
		}
		if invitation, err := ParseInvitation(string(data)); err == nil && secret.Signed(invitation.Ticket) && invitation.ID != "id" {
			t.Errorf("%q passes for a host's token", data)
		}
	})
}
