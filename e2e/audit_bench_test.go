//go:build e2e && linux

package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/eventlog"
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
		})
	}
}

// BenchmarkAuditQuestions times questions about one day or one label, with a million commits over 100 days.
func BenchmarkAuditQuestions(b *testing.B) {
	s := newSite(b)
	s.fillLog(func(log eventlog.Log) { audittest.Days(b, log, 1_000_000/audittest.CommitsPerJob) })
	s.up("--provider", "fake")
	board := newScoreboard(b, "1000000 commits", "")
	took, _ := s.measure(b, 1, "history --until 1")
	board.state("the index is made: s", took.Seconds(), untargeted)
	board.state("the index: MiB", float64(sizeOf(b, s.data.Index())>>20), untargeted)
	const day = " --since 50d12h --until 49d12h"
	moment := strings.Fields(s.run("history", "-l", "day=50", "-o", "csv", "--no-headers").ok())[0][:len("2030-01-31T14:05:00.000Z")]
	for _, place := range []string{"stream", "archive"} {
		for _, question := range []struct {
			name, args string
			lines      int
		}{
			{"history of a day", "history" + day, audittest.Day},
			{"history of a label", "history -l shard=7", 200},
			{"cost of a day", "audit cost" + day, audittest.Day},
			{"cost of a label", "audit cost -l shard=7", 200},
			{"log of a day", "audit log" + day, audittest.Day * audittest.CommitsPerJob},
			{"log of a label", "audit log -l shard=7", 200 * 8},
			{"pods at a moment", "get pods --at " + moment, 1},
		} {
			took, _ := s.measure(b, 3, question.args+" >answer")
			if answer, err := os.ReadFile(filepath.Join(s.home, "answer")); err != nil || bytes.Count(answer, []byte("\n")) < question.lines {
				b.Fatalf("%s gives %q, %v", question.args, answer, err)
			}
			board.state(question.name+", in the "+place+": s", took.Seconds(), atMost(2))
		}
		if place == "stream" {
			took, _ := s.measure(b, 3, "history >answer")
			board.state("history of all 50000 pods: s", took.Seconds(), untargeted)
			s.measure(b, 1, "audit archive")
		}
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
