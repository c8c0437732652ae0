package leases

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

func TestALeaseLapsesOnlyInItsOwnClientsSilence(t *testing.T) {
	question := protocol.AwaitRenewal{Pod: events.PodKey("default", "a"), UID: "one", Within: 40 * time.Second}
	for name, c := range map[string]struct {
		renewer       string
		audible, want bool
	}{
		"a renewal":                 {renewer: "one", audible: true, want: true},
		"an earlier pod's renewal":  {renewer: "zero", audible: true},
		"the controller is cut off": {want: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			var leases Leases
			defer time.AfterFunc(39*time.Second, func() { leases.Renew(question.Pod, c.renewer) }).Stop()
			got, err := leases.Await(t.Context(), question, func() bool { return c.audible })
			if err != nil || got.Renewed != c.want || len(leases.waiting) > 0 {
				t.Errorf("%s: got %v, %v, with %d still waiting", name, got, err, len(leases.waiting))
			}
		})
	}
}
