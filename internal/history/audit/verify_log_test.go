package audit_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/audit/audittest"
)

func TestTheStreamIsHeldAgainstTheArchives(t *testing.T) {
	// job-0 is deleted, and job-1 has only finished.
	history := jobs(t, 2, 1)[:39]
	var archives []archive.Entry
	add := func(key events.Key, prev, version uint64, event events.Event) {
		data, err := events.Commit{Format: events.Format, Kind: key.Kind, Namespace: key.Namespace,
			Name: key.Name, Prev: prev, Version: version, Events: events.List{event}}.Encode()
		testbed.Must(t, err)
		history = append(history, events.Record{Key: key, Seq: uint64(len(history) + 1), Data: data})
	}
	record := func(from, prev uint64) {
		written := events.ArchiveWritten{From: from, Through: uint64(len(history)), Digest: verified(t, history).Hex()}
		archives = append(archives, archive.Entry{ArchiveWritten: written})
		add(events.ClusterKey, prev, uint64(len(archives)), written)
	}
	record(1, 0)
	add(events.PodKey("default", "job-0"), 20, 11, events.Archived{})
	record(40, 40)

	without := func(name string, from, through uint64) audittest.History {
		return slices.DeleteFunc(slices.Clone(history), func(r events.Record) bool {
			return r.Key.Name == name && from <= r.Seq && r.Seq <= through
		})
	}
	for name, c := range map[string]struct {
		stream audittest.History
		seq    uint64
		says   string
	}{
		"nothing purged":            {stream: history},
		"a purge cut short":         {stream: without("job-0", 8, 12)},
		"all before the tombstone":  {stream: without("job-0", 1, 20)},
		"the tombstone too":         {stream: without("job-0", 1, 41)},
		"the tombstone and not all": {without("job-0", 8, 41), 8, "no tombstone"},
		"the end of an open pod":    {without("job-1", 28, 39), 28, "no tombstone"},
		"the whole of an open pod":  {without("job-1", 1, 39), 21, "no tombstone"},
		"another copy":              {forged(t, history, 21, func(c *events.Commit) { c.By = "somebody" }), 21, "differently"},
	} {
		_, err := audit.Log{History: history, Stream: c.stream, Archives: archives, Last: 42}.Verify(t.Context(), nil)
		fault, _ := errors.AsType[*audit.Fault](err)
		if c.seq == 0 && err != nil || c.seq > 0 && (fault == nil || fault.Seq != c.seq || !strings.Contains(fault.Problem, c.says)) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := (audit.Log{History: history, Stream: history, Last: 43}).Verify(t.Context(), nil); err == nil ||
		!strings.Contains(err.Error(), "commit 43 is missing") {
		t.Errorf("without the last commit: got %v", err)
	}
	wantFault(t, forged(t, history, 40, func(c *events.Commit) {
		c.Events = events.List{events.ArchiveWritten{From: 1, Through: 19}}
	}), 41, "no archive has")
}
