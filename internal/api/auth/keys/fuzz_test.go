package keys

import (
	"testing"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func FuzzTokens(f *testing.F) {
	secret := JoinSecret("secret")
	forCell, err := secret.Token(events.Machine{ID: "cell"})
	testbed.Must(f, err)
	forHost := JoinToken{URL: "tls://controller:4222", CA: []byte("ca"), SignedID: secret.SignedID("id")}.Text()
	testbed.Seed(f, 100, forCell, forHost)
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := secret.Verify(string(data)); err == nil && string(data) != forCell {
			t.Errorf("%q passes for a cell's token", data)
		}
		if joinToken, err := ParseJoinToken(string(data)); err == nil && secret.Signed(joinToken.SignedID) && joinToken.ID != "id" {
			t.Errorf("%q passes for a host's token", data)
		}
	})
}
