package lease_test

import (
	"errors"
	"testing"

	"github.com/cellactor/cellactor/internal/bus/bustest"
	"github.com/cellactor/cellactor/internal/lease"
	"github.com/cellactor/cellactor/internal/testbed"
)

func TestALeaseThatHasGoneBackInTimeIsNotTaken(t *testing.T) {
	js := bustest.Start(t, t.TempDir()).JS
	own := lease.Claim{Holder: "first"}
	first, err := lease.Open(t.Context(), js, 1, own)
	testbed.Must(t, err)
	testbed.Must(t, first.Acquire(t.Context(), nil))
	first.Release(false)

	testbed.Must(t, js.DeleteStream(t.Context(), lease.Stream))
	_, err = lease.Open(t.Context(), js, 1, own)
	testbed.Must(t, err)
	if err := first.Acquire(t.Context(), nil); !errors.Is(err, lease.ErrLost) || first.Valid() {
		t.Errorf("got %v, and valid is %v", err, first.Valid())
	}
}
