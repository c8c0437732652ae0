package shim

import (
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestTheMachinesCounters(t *testing.T) {
	const (
		stat    = "cpu  1 2 4 1000 2000 8 16 4000 0 0\ncpu0 1 1 1 1 1 1 1 1 0 0\n"
		meminfo = "MemTotal:   1000 kB\nMemFree:  300 kB\nInactive:  250 kB\nInactive(file):  200 kB\n"
	)
	proc := func(stat, meminfo string) string {
		dir := t.TempDir()
		for name, text := range map[string]string{"stat": stat, "meminfo": meminfo} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		return dir
	}
	if busy, memory, err := measure(proc(stat, meminfo)); math.Abs(busy-0.31) > 1e-9 || memory != 500<<10 || err != nil {
		t.Errorf("busy for %v s, with a working set of %d bytes: %v", busy, memory, err)
	}
	for _, dir := range []string{proc("", meminfo), proc(stat, "")} {
		if _, _, err := measure(dir); err == nil {
			t.Error("an empty file has figures")
		}
	}
}
