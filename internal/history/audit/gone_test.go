package audit_test

import (
	"testing"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/audit"
)

func TestGonePodsAreFoundByUIDInOneRead(t *testing.T) {
	d, a, b := &draft{}, events.PodKey("default", "a"), events.PodKey("default", "b")
	d.create(0, a, "earlier", nil)
	d.create(1, b, "listed", nil)
	d.remove(2, a)
	d.create(3, a, "wanted", nil)
	d.remove(4, a)
	gone, err := audit.GonePods(t.Context(), d, "default", map[string]bool{"wanted": true, "listed": true})
	testbed.Must(t, err)
	if pod := gone["wanted"]; len(gone) != 1 || pod == nil || pod.UID != "wanted" || !client.IsGone(pod) {
		t.Errorf("got %v", gone)
	}
}
