package program

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// largeHeap is where collections start to cost a start more time than their memory is worth.
const largeHeap = 256 << 20

var buildingUp atomic.Int32

// PaceCollector lets the heap grow by headroom bytes between collections, or by half if that is more.
// Go's own doubling collects a small heap too often, and lets a large one take too much. GOGC overrides it.
func PaceCollector(headroom uint64) {
	const leastPercent, mostPercent = 50, 400
	if os.Getenv("GOGC") != "" {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live, growth := sample[0].Value.Uint64()+1, headroom
	if buildingUp.Load() > 0 && live > largeHeap {
		growth = max(growth, min(2*live, 1<<30))
	}
	debug.SetGCPercent(int(min(max(100*growth/live, leastPercent), mostPercent)))
	// The next collection finds this unreachable. A pointer has an allocation to itself.
	runtime.AddCleanup(new(*byte), PaceCollector, headroom)
}

// BuildUp has PaceCollector let a large heap triple, by up to 1 GiB, until done is called.
// Collections would otherwise take half of the time that it takes to fill it.
func BuildUp() (done func()) {
	buildingUp.Add(1)
	return func() { buildingUp.Add(-1) }
}
