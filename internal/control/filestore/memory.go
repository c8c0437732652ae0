package filestore

import (
	"runtime"
	"runtime/metrics"
	"sync"
)

// leastBetweenCollections is how many bytes are moved between two garbage collections, at least.
const leastBetweenCollections = 6 << 20

// A pacer bounds the embedded server's block buffers. A buffer that is done with still counts as live for a garbage collection or
// two, which puts off the next one, by when there are more buffers. Collecting by the bytes that have been moved breaks that loop.
type pacer struct {
	mu    sync.Mutex
	moved uint64
}

// note holds transfers up during a collection. A large heap, whose collection costs more, moves more in between.
func (p *pacer) note(bytes int) {
	if bytes == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.moved += uint64(bytes)
	if p.moved < leastBetweenCollections {
		return
	}
	scannable := []metrics.Sample{{Name: "/gc/scan/heap:bytes"}}
	metrics.Read(scannable)
	if p.moved >= scannable[0].Value.Uint64()/2 {
		p.moved = 0
		runtime.GC()
	}
}
