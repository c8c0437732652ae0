package election_test

import (
	"errors"
	"testing"

	"github.com/cellactor/cellactor/internal/control/election"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestALeaseThatHasGoneBackInTimeIsNotTaken(t *testing.T) {
	js := natstest.Start(t, t.TempDir()).JS
	own := election.Claim{Holder: "first"}
	first, err := election.Open(t.Context(), js, 1, own)
	testbed.Must(t, err)
	testbed.Must(t, first.Acquire(t.Context(), nil))
	first.Release(false)

	testbed.Must(t, js.DeleteStream(t.Context(), election.Stream))
	_, err = election.Open(t.Context(), js, 1, own)
	testbed.Must(t, err)
	if err := first.Acquire(t.Context(), nil); !errors.Is(err, election.ErrLost) || first.Valid() {
		t.Errorf("got %v, and valid is %v", err, first.Valid())
	}
}
