package host

import (
	"os"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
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
	if err := h.requireOriginal("box", clone); err == nil ||
		!strings.Contains(err.Error(), "a copy of the node box, whose hardware UUID is b, not c") {
		t.Errorf("a clone is told %v", err)
	}
	testbed.Must(t, h.forget())
	testbed.Must(t, h.requireOriginal("box", clone))
}

func TestADirectoryMayMoveButNotBeCopied(t *testing.T) {
	old, moved := home(t.TempDir()), home(t.TempDir())
	testbed.Must(t, moved.saveMarks(old.readMarks()))
	testbed.Must(t, moved.requireOriginal("box", moved.readMarks()))
	testbed.Must(t, os.WriteFile(old.keyFile(), nil, 0o600))
	if err := moved.requireOriginal("box", moved.readMarks()); err == nil {
		t.Error("a copy passes for the original")
	}
}
