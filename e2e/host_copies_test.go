//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestACopyOfAHostIsTurnedAway(t *testing.T) {
	onRack(t, func(r *rack) {
		r.up()
		h, duplicate := r.join("box", "--slots", "2"), r.addHost()
		web := r.startCounter("web")
		testbed.Must(t, os.MkdirAll(duplicate.dir, 0o700))
		for _, name := range []string{"agent.nk", "host.json", "ledger.json", "machine.json"} {
			text, err := os.ReadFile(filepath.Join(h.dir, name))
			testbed.Must(t, err)
			testbed.Must(t, os.WriteFile(filepath.Join(duplicate.dir, name), text, 0o600))
		}
		duplicate.runAgent().exits(1, "is a copy of the node box", "machine.json")

		// A clone that is alike in every mark.
		testbed.Must(t, os.Remove(filepath.Join(duplicate.dir, "machine.json")))
		duplicate.runAgent().exits(1, "another agent is running as the node box", "new --token")
		r.controller.awaitOutput("two agents have one key")
		equal(t, "the copy's keys", strings.Join(glob(duplicate.dir, "*.nk"), " "), "")

		r.runJob("after")
		equal(t, "the pod's process", r.shellOf("web"), web.pid)
		r.wantNoEvent("pod/web", "AttemptEnded")
	})
}
