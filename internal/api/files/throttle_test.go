package files

import (
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestALinkThatIsNotKnownToBeFastCarriesOneLargeRequestAtATime(t *testing.T) {
	throttle := NewThrottle()
	done, err := throttle.Admit(t.Context(), Request{Op: Get, Blobs: []Blob{{Size: MaxBlob}}})
	testbed.Must(t, err)
	if throttle.room.TryAcquire(1) {
		t.Error("there is room for a second")
	}
	_, err = throttle.Admit(t.Context(), Request{Op: Offer, Blobs: []Blob{{Size: MaxBlob}}})
	testbed.Must(t, err)
	done(false)
	if !throttle.room.TryAcquire(bulkAtOnce) {
		t.Error("the room was not given back")
	}
}
