package logtail

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestALongLogKeepsItsEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "agent.log")
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	testbed.Must(t, err)
	defer log.Close()
	_, err = log.WriteString(strings.Repeat("x", 3*maxLogBytes) + "end")
	testbed.Must(t, err)
	rotate(path)
	_, err = log.WriteString("next")
	testbed.Must(t, err)
	kept, _ := os.ReadFile(path + ".1")
	if Of(path) != "next" || len(kept) != maxLogBytes || !strings.HasSuffix(string(kept), "end") {
		t.Errorf("the log holds %q, and %d bytes were kept", Of(path), len(kept))
	}
}
