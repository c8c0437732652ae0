package shim

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/procfs"

	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

// meterWindow spans enough of the 10 ms ticks in which /proc/stat counts.
const meterWindow = 500 * time.Millisecond

// NodeUsage implements workload.Meter. A node with a shim is its whole machine.
func (*Client) NodeUsage(ctx context.Context) (workload.Usage, error) {
	began := time.Now()
	before, _, beforeErr := measure(procfs.DefaultMountPoint)
	if !backoff.Sleep(ctx, meterWindow) {
		return workload.Usage{}, ctx.Err()
	}
	window := time.Since(began)
	after, memory, afterErr := measure(procfs.DefaultMountPoint)
	cores := max(after-before, 0) / window.Seconds()
	return workload.Usage{NanoCPU: int64(cores * 1e9), Window: window, MemoryBytes: memory}, errors.Join(beforeErr, afterErr)
}

// PeakMemory is the most that the shim's pods have had at a time, or 0. It asks
// their cgroup, since the shim may be what is in trouble.
func (c *Client) PeakMemory() int64 {
	r, _ := c.home.readRecord() // Without one, the cgroup is the zero Group.
	return r.Cgroup.PeakMemory()
}

// measure gives the CPU time without idling, waiting for a disk and what a hypervisor took,
// and the memory in use without the inactive file cache.
func measure(procDir string) (busySeconds float64, workingSet int64, err error) {
	proc, err := procfs.NewFS(procDir)
	if err != nil {
		return 0, 0, err
	}
	stat, statErr := proc.Stat()
	memory, memoryErr := proc.Meminfo()
	cpu := stat.CPUTotal
	if cpu == (procfs.CPUStat{}) || memory.MemTotal == nil || memory.MemFree == nil || memory.InactiveFile == nil {
		return 0, 0, errors.Join(errors.New(procDir+" lacks the usual counters"), statErr, memoryErr)
	}
	usedKiB := int64(*memory.MemTotal) - int64(*memory.MemFree) - int64(*memory.InactiveFile)
	return cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ, max(usedKiB, 0) << 10, nil
}
