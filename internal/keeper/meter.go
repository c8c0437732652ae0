package keeper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/workload"
)

const (
	// tick is the unit of /proc/stat, and meterWindow holds enough of them to count.
	tick        = 10 * time.Millisecond
	meterWindow = 500 * time.Millisecond
)

// NodeUsage implements workload.Meter. A node with a keeper is its whole machine.
func (*Client) NodeUsage(ctx context.Context) (workload.Usage, error) {
	began := time.Now()
	before, beforeErr := readProc("stat", busyTicks)
	if !backoff.Sleep(ctx, meterWindow) {
		return workload.Usage{}, ctx.Err()
	}
	window := time.Since(began)
	after, afterErr := readProc("stat", busyTicks)
	memory, memoryErr := readProc("meminfo", workingSet)
	usage := workload.Usage{NanoCPU: int64(float64(max(after-before, 0)) * float64(tick) / window.Seconds()), Window: window, MemoryBytes: memory}
	return usage, errors.Join(beforeErr, afterErr, memoryErr)
}

func readProc(name string, figure func(counters) (int64, bool)) (int64, error) {
	text, err := os.ReadFile("/proc/" + name)
	if err != nil {
		return 0, err
	}
	value, found := figure(parseCounters(string(text)))
	if !found {
		return 0, fmt.Errorf("/proc/%s lacks the usual counters", name)
	}
	return value, nil
}

// counters has the numbers on each line of a file, by the line's first word.
type counters map[string][]int64

func parseCounters(text string) counters {
	parsed := counters{}
	for line := range strings.Lines(text) {
		label, rest, _ := strings.Cut(line, " ")
		for word := range strings.FieldsSeq(rest) {
			if number, err := strconv.ParseInt(word, 10, 64); err == nil {
				parsed[label] = append(parsed[label], number)
			}
		}
	}
	return parsed
}

// busyTicks leaves out idling, waiting for a disk, and what a hypervisor took.
func busyTicks(stat counters) (int64, bool) {
	const user, nice, system, irq, softIRQ = 0, 1, 2, 5, 6
	cpu := stat["cpu"]
	if len(cpu) <= softIRQ {
		return 0, false
	}
	return cpu[user] + cpu[nice] + cpu[system] + cpu[irq] + cpu[softIRQ], true
}

// workingSet is what is in use, less the file cache that is not in active use.
func workingSet(info counters) (int64, bool) {
	total, free, inactive := info["MemTotal:"], info["MemFree:"], info["Inactive(file):"]
	if len(total) == 0 || len(free) == 0 || len(inactive) == 0 {
		return 0, false
	}
	return max(total[0]-free[0]-inactive[0], 0) << 10, true
}
