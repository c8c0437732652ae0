package cgroup

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestUsageOfBothVersions(t *testing.T) {
	for unified, files := range map[bool]map[string]string{
		false: {"cpuacct.usage": "2000000\n", "memory.usage_in_bytes": "900\n", "memory.stat": "inactive_file 1\ntotal_inactive_file 200\n"},
		true:  {"cpu.stat": "usage_usec 2000\nuser_usec 5\n", "memory.current": "900\n", "memory.stat": "active_file 1\ninactive_file 200\n"},
	} {
		g := Group{Dirs: []string{t.TempDir(), t.TempDir()}, Unified: unified}
		if _, err := g.Usage(); err == nil {
			t.Error("a group without counters has a usage")
		}
		for name, content := range files {
			if err := os.WriteFile(filepath.Join(g.Dirs[1], name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := g.Usage(); got != (Usage{2 * time.Millisecond, 700}) {
			t.Errorf("unified %t: %+v, %v", unified, got, err)
		}
	}
}
