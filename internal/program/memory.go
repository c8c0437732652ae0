package program

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// PaceCollector lets the heap grow by headroom bytes between collections, or by half if that is more.
// Go's own doubling collects a small heap too often, and lets a large one take too much. GOGC overrides it.
func PaceCollector(headroom uint64) {
	const leastPercent, mostPercent = 50, 400
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*headroom/(live[0].Value.Uint64()+1), leastPercent), mostPercent)))
	// The next collection finds this unreachable. A pointer has an allocation to itself.
	runtime.AddCleanup(new(*byte), PaceCollector, headroom)
}
