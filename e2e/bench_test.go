//go:build e2e && linux

package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// What the benchmarks of docs/performance.md have in common.

var benchRounds = flag.Int("bench.rounds", 3, "how many rounds a median is taken of")

const benchClients = 32

// A contender runs pods: it is cellactor, or a peer.
type contender interface {
	// create returns with the create's reply.
	create(client int, name string) error
	// running gets the name of each pod once, when it is seen to run.
	running() <-chan string
	// pids are those of the processes that count for it.
	pids() []int
}

func benchPod(name string) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: corev1.PodSpec{
			AutomountServiceAccountToken: new(false),
			RestartPolicy:                corev1.RestartPolicyNever,
			Containers:                   []corev1.Container{{Name: "main", Image: "busybox:1", Command: []string{"sleep", "100000"}}},
		},
	}
}

// together has the clients share count pieces of work.
func together(b *testing.B, count int, do func(client, index int) error) {
	var next atomic.Int64
	var clients sync.WaitGroup
	for client := range benchClients {
		clients.Go(func() {
			for i := int(next.Add(1)); i <= count && !b.Failed(); i = int(next.Add(1)) {
				if err := do(client, i); err != nil {
					b.Error(err)
				}
			}
		})
	}
	clients.Wait()
	if b.Failed() {
		b.FailNow()
	}
}

func receive(b *testing.B, names <-chan string, count int) {
	for range count {
		select {
		case <-names:
		case <-time.After(testbed.Timeout):
			b.Fatal("a pod has not come to that state")
		}
	}
}

// burst takes pods from create to Running, and gives the time and the CPU time for all of them.
func burst(b *testing.B, c contender, prefix string, count int) (took, cpu time.Duration) {
	began, before := time.Now(), cpuOf(c.pids()...)
	together(b, count, func(client, i int) error { return c.create(client, fmt.Sprint(prefix, "-", i)) })
	receive(b, c.running(), count)
	return time.Since(began), cpuOf(c.pids()...) - before
}

// inTurn gives the milliseconds that each of count calls takes.
func inTurn(count int, do func(index int)) (times []float64) {
	for i := range count {
		began := time.Now()
		do(i)
		times = append(times, millis(time.Since(began)))
	}
	return times
}

// oneByOne takes each pod from create to Running before the next.
func oneByOne(b *testing.B, c contender, prefix string, count int) []float64 {
	return inTurn(count, func(i int) {
		testbed.Must(b, c.create(0, fmt.Sprint(prefix, "-", i)))
		receive(b, c.running(), 1)
	})
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func percentile(values []float64, p int) float64 {
	return slices.Sorted(slices.Values(values))[len(values)*p/100]
}

func median(values []float64) float64 { return percentile(values, 50) }

// cpuOf gives the user and system time of processes, to a hundredth of a second. It counts nothing for one that has ended.
func cpuOf(pids ...int) (cpu time.Duration) {
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			continue
		}
		afterName := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		for _, field := range afterName[11:13] {
			ticks, _ := strconv.Atoi(field) // The kernel has written it.
			cpu += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return cpu
}

// The fields of a process's status.
const resident, peakResident, anonymous = "VmRSS:", "VmHWM:", "RssAnon:"

// mebibytesOf counts nothing for a process that has ended.
func mebibytesOf(field string, pids ...int) (mebibytes float64) {
	for _, pid := range pids {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, figure, _ := strings.Cut(string(status), field)
		var kiB float64
		_, _ = fmt.Sscan(figure, &kiB)
		mebibytes += kiB / 1024
	}
	return mebibytes
}

// A target gives two columns about a figure, or a ratio: what it should be, and whether it is.
type target func(figure float64) string

var verdicts = map[bool]string{true: "met", false: "MISSED"}

func untargeted(float64) string { return "\t" }

func atLeast(bound float64) target {
	return func(figure float64) string { return fmt.Sprintf("at least %.4g\t%s", bound, verdicts[figure >= bound]) }
}

func atMost(bound float64) target {
	return func(figure float64) string { return fmt.Sprintf("at most %.4g\t%s", bound, verdicts[figure <= bound]) }
}

// A scoreboard prints a table when its benchmark ends. A missed target is reported, and fails nothing.
type scoreboard struct{ *tabwriter.Writer }

func newScoreboard(b *testing.B, first, second string) scoreboard {
	board := scoreboard{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	fmt.Fprintf(board, "\n\t%s\t%s\tratio\ttarget\t\n", first, second)
	b.Cleanup(func() { testbed.Must(b, board.Flush()) })
	return board
}

func (s scoreboard) compare(what string, first, second []float64, ratio target) {
	a, b := median(first), median(second)
	fmt.Fprintf(s, "%s\t%.4g\t%.4g\t%.2f\t%s\n", what, a, b, a/b, ratio(a/b))
}

func (s scoreboard) state(what string, figure float64, t target) {
	fmt.Fprintf(s, "%s\t%.4g\t\t\t%s\n", what, figure, t(figure))
}

// stage runs part of a benchmark once, so that what it has started is gone before the next.
func stage(b *testing.B, name string, run func(*testing.B)) {
	if !b.Run(name, func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		if b.N > 1 {
			b.Fatal("run this with -benchtime 1x")
		}
		run(b)
	}) {
		b.FailNow()
	}
}
