package host

import (
	"strings"
	"testing"

	"github.com/cellactor/cellactor/internal/testbed"
)

func TestACopyIsKnownByAnyMarkThatBothMachinesHave(t *testing.T) {
	h := home(t.TempDir())
	original := marks{"machine ID": "a", "hardware UUID": "b", "directory": ""}
	testbed.Must(t, h.requireOriginal("box", original))
	testbed.Must(t, h.saveMarks(original))
	for _, same := range []marks{original, {}, {"machine ID": "a", "hardware UUID": "", "directory": "/new"}} {
		testbed.Must(t, h.requireOriginal("box", same))
	}
	clone := marks{"machine ID": "a", "hardware UUID": "c"}
	if err := h.requireOriginal("box", clone); err == nil || !strings.Contains(err.Error(), "a copy of the node box, whose hardware UUID is b, not c") {
		t.Errorf("a clone is told %v", err)
	}
	testbed.Must(t, h.forget())
	testbed.Must(t, h.requireOriginal("box", clone))
}
