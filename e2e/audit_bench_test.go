//go:build e2e && linux

package e2e

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/audit/audittest"
)

// BenchmarkAudit times whole commands of the built program, against a running controller
// whose log has the commits of a real job over and over, 500 of them at a time.
func BenchmarkAudit(b *testing.B) {
	for _, commits := range []int{100_000, 1_000_000} {
		stage(b, strconv.Itoa(commits), func(b *testing.B) {
			s := newSite(b)
			jobs := commits / audittest.CommitsPerJob
			s.giveHistory(jobs)
			s.up("--provider", "fake")

			board := newScoreboard(b, fmt.Sprint(commits, " commits"), "")
			each := func(name string, rounds int, args string) {
				took, peakMiB := s.measure(b, rounds, args)
				switch {
				case strings.HasPrefix(name, "story"):
					board.state(name+": ms", millis(took), atMost(200))
				case strings.HasPrefix(name, "verify"), name == "export":
					board.state(name+": thousand commits a second", float64(commits)/millis(took), atLeast(100))
				default:
					board.state(name+": s", took.Seconds(), untargeted)
				}
				board.state(name+": peak MiB", peakMiB, untargeted)
			}
			story := fmt.Sprint("describe pod job-", jobs/2)
			each("export", 3, "audit log -o jsonl >log.jsonl")
			each("verify", 3, "audit verify")
			each("verify-file", 3, "audit verify --file log.jsonl")
			each("story", 9, story)
			each("backup", 1, "backup log.backup --key-file "+s.write("key", "a key of sixteen characters"))
			each("restore", 1, "restore log.backup --key-file key --data-dir restored")
			streams := filepath.Dir(s.archiveStream())
			before := sizeOf(b, streams)
			each("archive", 1, "audit archive")
			b.Logf("the store went from %d to %d MiB, and the archive has %d MiB",
				before>>20, sizeOf(b, streams)>>20, sizeOf(b, s.archiveStream())>>20)
			each("story-archived", 9, story)
			each("cost-archived", 3, "audit cost --by namespace")
		})
	}
}

// measure gives the median time of a command, and the most memory that it took.
func (s *site) measure(b *testing.B, rounds int, args string) (median time.Duration, peakMiB float64) {
	var times []time.Duration
	for range rounds {
		began := time.Now()
		p := start(b, s.command("sh", "-c", "exec cellactor "+args))
		for look := time.Tick(10 * time.Millisecond); p.running(); {
			// A child's own figure would count what this process had when it forked.
			peakMiB = max(peakMiB, mebibytesOf(peakResident, p.command.Process.Pid))
			select {
			case <-look:
			case <-p.exited:
			}
		}
		times = append(times, time.Since(began))
		p.wait().exits(0)
	}
	slices.Sort(times)
	return times[rounds/2], peakMiB
}

func sizeOf(t testing.TB, dir string) (bytes int64) {
	testbed.Must(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += info.Size()
		}
		return err
	}))
	return bytes
}
