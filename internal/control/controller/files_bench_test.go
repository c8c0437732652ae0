package controller_test

import (
	"fmt"
	"io"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// memoryInUse is what the process has from the system, for the client and the server too.
func memoryInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

func BenchmarkFiles(b *testing.B) {
	small := make([]filetree.Entry, 20_000)
	for i := range small {
		small[i] = filetree.Entry{Path: fmt.Sprintf("dir%d/file%d", i/100, i), Type: filetree.File, Mode: 0o644, Size: 4 << 10}
	}
	for name, source := range map[string]filetree.Source{"2GiB": oneFile("large", 2<<30), "20000x4KiB": entries(small...)} {
		b.Run(name, func(b *testing.B) {
			r := &rig{TB: b, options: setup{Options: controllertest.Options(b)}}
			r.up()
			debug.FreeOSMemory()
			before := memoryInUse()
			var peak atomic.Int64
			store := r.client.FileStore("default")
			store.OnProgress = func(int64, int64) { peak.Store(max(peak.Load(), memoryInUse())) }
			for b.Loop() {
				began := time.Now()
				tree := r.save(store, files.Uploads, source)
				b.ReportMetric(float64(tree.Size)/1e6/time.Since(began).Seconds(), "MB/s-up")
				b.ReportMetric(float64(peak.Load()-before)/(1<<20), "MiB-grown-up")
				began = time.Now()
				testbed.Must(b, store.Open(b.Context(), tree)(func(filetree.Entry, io.Reader) error { return nil }))
				b.ReportMetric(float64(tree.Size)/1e6/time.Since(began).Seconds(), "MB/s-down")
			}
			b.ReportMetric(float64(peak.Load()-before)/(1<<20), "MiB-grown")
		})
	}
}
