//go:build e2e && linux

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive/store"
	"github.com/cellactor/cellactor/internal/history/audit/audittest"
	"github.com/cellactor/cellactor/internal/system/objects"
)

// giveHistory makes a log of so many jobs, before the first up.
func (s *site) giveHistory(jobs int) {
	s.fillLog(func(log eventlog.Log) { audittest.Jobs(s, log, jobs, 500) })
}

func (s *site) fillLog(fill func(eventlog.Log)) {
	server := natstest.Start(s, s.data.Store())
	defer server.Stop()
	defer server.Conn.Close()
	log, err := eventlog.Open(s.Context(), server.JS, 1)
	testbed.Must(s, err)
	fill(log)
}

func (s *site) archiveStream() string {
	return filepath.Join(s.data.Store(), "jetstream", "CTL", "streams", objects.StreamOf(store.Bucket))
}

func TestAnArchiveLosesNothingWhereverItIsKilled(t *testing.T) {
	onSite(t, func(s *site) {
		const jobs = 400
		s.giveHistory(jobs)
		s.up("--provider", "fake")
		checkpoint, history := s.run("audit", "verify").ok(), s.run("audit", "log", "-o", "jsonl").ok()
		conn := s.connect()
		stream := func() (last, held uint64) {
			info, err := conn.Request("$JS.API.STREAM.INFO."+events.Stream, nil, testbed.Timeout)
			testbed.Must(s, err)
			state := decode[struct {
				State struct {
					Messages uint64
					Last     uint64 `json:"last_seq"`
				}
			}](s, string(info.Data)).State
			return state.Last, state.Messages
		}
		dropped := func(least uint64) func() bool {
			return func() bool { last, held := stream(); return last-held >= least }
		}
		for _, moment := range []struct {
			name string
			come func() bool
		}{
			{"the archive is begun", func() bool { return sizeOf(s, filepath.Join(s.archiveStream(), "msgs")) > 0 }},
			{"the archive is recorded", func() bool { last, _ := stream(); return last > jobs*audittest.CommitsPerJob }},
			{"some commits are purged", dropped(1000)},
			{"most commits are purged", dropped(5000)},
		} {
			archiving := s.background(program(), "audit", "archive")
			testbed.Eventually(s, moment.name, moment.come)
			s.controller.kill()
			archiving.kill()
			s.up("--provider", "fake")
			conn = s.connect()
			s.run("audit", "verify", "--checkpoint", checkpoint).exits(0)
			equal(s, "after "+moment.name+", the export begins as it did",
				strings.HasPrefix(s.run("audit", "log", "-o", "jsonl").ok(), history), true)
			equal(s, "after "+moment.name+", something is quarantined", strings.Contains(s.controller.stderr.String(), "quarantined"), false)
		}
		s.run("audit", "archive").exits(0)
		_, held := stream()
		equal(s, "what the stream holds", held-uint64(len(s.log("cluster"))), 3*jobs)
		s.run("audit", "verify", "--checkpoint", checkpoint).exits(0)
	})
}
