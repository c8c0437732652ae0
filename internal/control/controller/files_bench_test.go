package controller_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// benchClientVar makes the test binary the benchmark's client, whose memory must not count. It has a URL and the path of a key.
const benchClientVar = "CELLACTOR_BENCH_FILES_CLIENT"

// memoryInUse is what the process has from the system.
func memoryInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// BenchmarkFiles is meant for -benchtime 1x.
func BenchmarkFiles(b *testing.B) {
	small := make([]filetree.Entry, 50_000)
	for i := range small {
		small[i] = filetree.Entry{Path: fmt.Sprintf("dir%d/file%d", i/100, i), Type: filetree.File, Mode: 0o644, Size: 4 << 10}
	}
	for name, source := range map[string]filetree.Source{"2GiB": oneFile("large", 2<<30), "50000x4KiB": entries(small...)} {
		b.Run(name, func(b *testing.B) {
			if url, key, isClient := strings.Cut(os.Getenv(benchClientVar), " "); isClient {
				moveFiles(b, client.Config{URL: url, SeedFile: key}, source)
			} else {
				serveFiles(b)
			}
		})
	}
}

func moveFiles(b *testing.B, config client.Config, source filetree.Source) {
	c, err := client.Connect(config)
	testbed.Must(b, err)
	defer c.Close()
	store, began := c.FileStore("default"), time.Now()
	tree, err := store.Save(b.Context(), files.Uploads, source)
	testbed.Must(b, err)
	b.ReportMetric(float64(tree.Size)/1e6/time.Since(began).Seconds(), "MB/s-up")
	began = time.Now()
	testbed.Must(b, store.Open(b.Context(), tree)(func(filetree.Entry, io.Reader) error { return nil }))
	b.ReportMetric(float64(tree.Size)/1e6/time.Since(began).Seconds(), "MB/s-down")
}

func serveFiles(b *testing.B) {
	c := controllertest.Run(b, controllertest.Options(b))
	child := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench="+b.Name(), "-test.benchtime=1x")
	child.Env = append(os.Environ(), benchClientVar+"="+c.URL()+" "+c.Dir.AdminKey())
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	debug.FreeOSMemory()
	before, done := memoryInUse(), make(chan error)
	go func() { done <- child.Run() }()
	for peak := before; ; peak = max(peak, memoryInUse()) {
		select {
		case <-time.After(10 * time.Millisecond):
		case err := <-done:
			testbed.Must(b, err)
			b.ReportMetric(float64(peak-before)/(1<<20), "MiB-grown")
			return
		}
	}
}
