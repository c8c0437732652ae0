package runc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/agent/podruntime/idmap"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
)

func TestParseSignal(t *testing.T) {
	for text, want := range map[string]unix.Signal{
		"": 15, "SIGQUIT": 3, "winch": 28, "9": 9, "SIGRTMIN+3": 37, "RTMIN": 34, "RTMAX-1": 63,
		"SIG": 0, "SIGNOPE": 0, "0": 0, "65": 0, "-1": 0, "RTMINx": 0,
	} {
		if got, err := ParseSignal(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q gives %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestLookUpUser(t *testing.T) {
	root := t.TempDir()
	// The link must be followed within the root.
	if err := errors.Join(
		os.Symlink("/", filepath.Join(root, "etc")),
		os.WriteFile(filepath.Join(root, "passwd"), []byte("root:x:0:0::/root:\napp:x:15:16::/home/app:\n"), 0o644),
		os.WriteFile(filepath.Join(root, "group"), []byte("app:x:16:\nextra:x:17:app\nother:x:18:\n"), 0o644),
	); err != nil {
		t.Fatal(err)
	}
	hundred := []user.IDMap{{Count: 100}}
	for name, want := range map[string]string{
		"": "0 0 [0]", "app": "15 16 [16 17]", "15": "15 16 [16 17]",
		"app:other": "15 18 [18 17]", "42": "42 0 [0]", "42:43": "42 43 [43]",
		"nobody": "error", "app:nogroup": "error", "-1": "error", "100": "unmapped", "1:100": "unmapped",
	} {
		u, err := LookUpUser(root, kubelet.Identity{Name: name}, idmap.Map{UIDs: hundred, GIDs: hundred})
		got := fmt.Sprint(u.UID, u.GID, u.AdditionalGids)
		if errors.Is(err, ErrUnmapped) {
			got = "unmapped"
		} else if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%q gives %s (%v), want %s", name, got, err, want)
		}
	}
}

func TestOnCgroupV2AContainerDiesAsAWhole(t *testing.T) {
	for _, unified := range []bool{false, true} {
		c := Config{Resources: kubelet.Resources{MemoryBytes: 1 << 20}, Cgroup: cgroup.Group{Unified: unified, Memory: true, Swap: true}}
		if r := c.resources(); (r.Unified["memory.oom.group"] == "1") != unified || *r.Memory.Swap != 1<<20 {
			t.Errorf("unified=%v gives %+v", unified, r)
		}
	}
}
