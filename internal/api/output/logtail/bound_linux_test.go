package logtail

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Isolate(m)) }

func TestUnderPressureALogKeepsLittle(t *testing.T) {
	path := filepath.Join(testbed.SmallDisk(t, "size=1m"), "agent.log")
	testbed.Must(t, os.WriteFile(path, make([]byte, maxLogBytes/2), 0o600))
	rotate(path)
	if kept, _ := os.ReadFile(path + ".1"); Of(path) != "" || len(kept) != pressedLogBytes {
		t.Errorf("%d bytes were kept", len(kept))
	}
}
