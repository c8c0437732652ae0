package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestTheLowestLimitUpTheTreeCounts(t *testing.T) {
	root := fakeTree(t, map[string]string{"a/pids.max": "600\n", "a/b/pids.max": "max\n", "a/b/c/pids.max": "900\n"})
	if got := lowestUpward(filepath.Join(root, "a/b/c"), "pids.max"); got != 600 {
		t.Errorf("got %d", got)
	}
	if got := lowestUpward(root, "pids.max"); got != math.MaxInt64 {
		t.Errorf("with no limit, got %d", got)
	}
}

func TestLimitsOnVersion2(t *testing.T) {
	root := fakeTree(t, map[string]string{"cellactor/pids.max": "max", "cellactor/memory.max": "max", "cellactor/cell/pod/pids.max": "max"})
	base := Group{Path: "/", Dirs: []string{root}, Unified: true, Memory: true, CPU: true, Pids: true}
	parent := Parent{Group: base.Child(parentName), Ceiling: 600, MemoryBytes: 1 << 30}
	if err := parent.Make(parent.Group.Child("cell").Child("pod"), parent.DefaultProcesses()); err != nil {
		t.Fatal(err)
	}
	const controllers = "+cpu +memory +pids"
	for file, want := range map[string]string{
		"cgroup.subtree_control": controllers, "cellactor/cgroup.subtree_control": controllers,
		"cellactor/cell/cgroup.subtree_control": controllers,
		"cellactor/pids.max":                    "450", "cellactor/memory.max": "1073741824", "cellactor/cell/pod/pids.max": "150",
	} {
		if got, err := os.ReadFile(filepath.Join(root, file)); string(got) != want {
			t.Errorf("%s has %q (%v), want %q", file, got, err, want)
		}
	}
}
