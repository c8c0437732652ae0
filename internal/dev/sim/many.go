package sim

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// RunMany plays count seeds from first on, each on one goroutine, until one
// fails. It gives what they reached together, and the lowest seed that failed.
func RunMany(first, count uint64) (Coverage, *Result) {
	var (
		next    atomic.Uint64
		failed  atomic.Bool
		workers sync.WaitGroup
		mu      sync.Mutex
		reached = Coverage{}
		failure *Result
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for !failed.Load() {
				n := next.Add(1) - 1
				if n >= count {
					return
				}
				result := Run(first + n)
				mu.Lock()
				for name, times := range result.Reached {
					reached[name] += times
				}
				if result.Violation != "" && (failure == nil || result.Seed < failure.Seed) {
					failure = &result
					failed.Store(true)
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	return reached, failure
}
