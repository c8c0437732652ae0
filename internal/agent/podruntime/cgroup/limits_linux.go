package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/system/durable"
)

// A tenth of the memory is kept from pods, within these bounds. A small machine keeps a quarter.
const (
	minKeptMemory = 256 << 20
	maxKeptMemory = 4 << 30
)

// FindParent places the parent of all pods, and sizes it by the limits of this process.
func FindParent() Parent {
	base := Find()
	memory := machineMemory()
	for _, dir := range base.Dirs {
		memory = min(memory, lowestUpward(dir, base.memoryLimitFile()))
	}
	kept := min(max(memory/10, minKeptMemory), maxKeptMemory, memory/4)
	return Parent{Group: base.Child(parentName), Ceiling: processCeiling(), MemoryBytes: memory - kept}
}

func machineMemory() int64 {
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system) // it fails only on a bad pointer
	return int64(system.Totalram) * int64(system.Unit)
}

func processCeiling() int64 {
	ceiling := min(readLimit("/proc/sys/kernel/pid_max"), readLimit("/proc/sys/kernel/threads-max"))
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) == nil {
		ceiling = int64(min(uint64(ceiling), limit.Cur))
	}
	membership, _ := os.ReadFile("/proc/self/cgroup") // without it, no group's limit is known
	own := parseMembership(string(membership))
	split, unified := filepath.Join(mountPoint, "pids", own["pids"]), filepath.Join(mountPoint, own[""])
	const kernelMax = 1 << 22
	return min(ceiling, lowestUpward(split, "pids.max"), lowestUpward(unified, "pids.max"), kernelMax)
}

// lowestUpward gives the lowest limit in a file of a group, and of those above it.
func lowestUpward(dir, file string) int64 {
	lowest := int64(math.MaxInt64)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		lowest = min(lowest, readLimit(filepath.Join(dir, file)))
	}
	return lowest
}

// readLimit takes "max", and a file that is missing, for no limit.
func readLimit(path string) int64 {
	limit, err := strconv.ParseInt(durable.ReadLine(path), 10, 64)
	if err != nil {
		return math.MaxInt64
	}
	return limit
}
