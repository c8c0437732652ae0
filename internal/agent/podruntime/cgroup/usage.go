package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Usage is what a group's processes use.
type Usage struct {
	// CPU is all the time that they have had.
	CPU time.Duration
	// WorkingSet is their memory, less the file cache that is not in active use.
	WorkingSet int64
}

// Usage reads g's counters.
func (g Group) Usage() (Usage, error) {
	cpu, hasCPU := g.counter("cpuacct.usage", "")
	memory, hasMemory := g.counter("memory.usage_in_bytes", "")
	inactive, _ := g.counter("memory.stat", "total_inactive_file ")
	if g.Unified {
		cpu, hasCPU = g.counter("cpu.stat", "usage_usec ")
		cpu *= int64(time.Microsecond)
		memory, hasMemory = g.counter("memory.current", "")
		inactive, _ = g.counter("memory.stat", "inactive_file ")
	}
	if !hasCPU || !hasMemory {
		return Usage{}, errors.New("this cell has no cgroup that counts CPU and memory; " +
			"without root, that takes cgroup v2 with delegation (see `cellactor doctor`)")
	}
	return Usage{CPU: time.Duration(cpu), WorkingSet: max(memory-inactive, 0)}, nil
}

// PeakMemory is the most bytes that g has had at a time, file cache included. It is 0
// without a memory controller, and with version 2 before Linux 5.19.
func (g Group) PeakMemory() int64 {
	file := "memory.max_usage_in_bytes"
	if g.Unified {
		file = "memory.peak"
	}
	peak, _ := g.counter(file, "")
	return peak
}

// counter reads the number that follows label on a line of file.
func (g Group) counter(file, label string) (int64, bool) {
	for _, dir := range g.Dirs {
		counters, _ := os.ReadFile(filepath.Join(dir, file)) // only one hierarchy has it
		for line := range strings.Lines(string(counters)) {
			if text, ok := strings.CutPrefix(line, label); ok {
				count, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
				return count, err == nil
			}
		}
	}
	return 0, false
}
