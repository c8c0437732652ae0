package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// These tests fake version 2's files with a plain directory, since a machine has
// its controllers in one version only.
func fakeTree(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestFindUnified(t *testing.T) {
	machine := fakeTree(t, map[string]string{"cgroup.controllers": "cpu memory\n", "user/service/cgroup.controllers": "memory pids\n"})
	container := fakeTree(t, map[string]string{"cgroup.controllers": "cpu memory\n", "cgroup.type": "domain\n"})
	for name, c := range map[string]struct {
		root, own, delegated, want string
		memory, cpu                bool
	}{
		"root":                 {machine, "/user/session", "/", "/cell", true, true},
		"root at the top":      {machine, "/", "/", "/cell", true, true},
		"delegated":            {machine, "/user/service/app/term", "/user/service", "/user/service/cell", true, false},
		"outside delegation":   {machine, "/user/session", "/user/service", "", false, false},
		"top of a container":   {container, "/", "/", "/cell", false, false},
		"moved out of the way": {container, "/init", "/", "/cell", true, true},
	} {
		writable := func(dir string) bool { return strings.HasPrefix(dir, filepath.Join(c.root, c.delegated)) }
		if got := findUnified(c.root, c.own, writable).Child("cell"); got.Path != c.want || got.Memory != c.memory || got.CPU != c.cpu ||
			!got.Unified {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestOOMKilledOnVersion2(t *testing.T) {
	for events, want := range map[string]bool{"oom 1\noom_kill 0\noom_group_kill 0\n": false, "oom 1\noom_kill 2\n": true} {
		if got := (Group{Unified: true, Dirs: []string{fakeTree(t, map[string]string{"memory.events": events})}}).OOMKilled(); got != want {
			t.Errorf("%q gives %v", events, got)
		}
	}
}
