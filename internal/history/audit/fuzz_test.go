package audit_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/audit/audittest"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
)

// An input is a file, as an auditor may be handed one. What verifies must be a beginning of the real history.
func FuzzArchivesAndExports(f *testing.F) {
	var log eventlog.Memory
	audittest.Jobs(f, &log, 1, 1)
	history, dir := audittest.Of(f, &log), f.TempDir()
	written := audittest.WriteArchive(f, dir, checkpoint.Checkpoint{}, history.Records(f.Context(), client.LogOptions{}))
	archived, err := os.ReadFile(filepath.Join(dir, written.File))
	testbed.Must(f, err)
	var exported []byte
	for _, record := range history {
		exported = codec.AppendLine(exported, record)
	}
	testbed.Seed(f, 100, archived, exported)
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := t.TempDir()
		testbed.Must(t, os.WriteFile(filepath.Join(dir, written.File), data, 0o600))
		record, err := events.Commit{
			Format: events.Format, Kind: events.KindCluster, Name: events.ClusterKey.Name, Version: 1, Events: events.List{written},
		}.Encode()
		testbed.Must(t, err)
		stream := audittest.History{{Key: events.ClusterKey, Seq: written.Through + 1, Data: record}}
		for _, source := range []archive.Source{
			&archive.Files{Paths: []string{filepath.Join(dir, written.File)}}, archive.Joined{Stream: stream, Dir: dir},
		} {
			if end, err := audit.Verify(t.Context(), source, nil); err == nil && end != verified(t, slices.Concat(history, stream)[:end.Seq]) {
				t.Errorf("a changed history verifies, as %s", end)
			}
		}
	})
}

// The CRC stops damage before the fold, so this gives each input one that fits.
func FuzzCommits(f *testing.F) {
	var log eventlog.Memory
	audittest.Jobs(f, &log, 1, 1)
	history := audittest.Of(f, &log)
	for _, record := range history {
		testbed.Seed(f, 20, record.Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		commit, err := events.Decode(0, data)
		at := slices.IndexFunc(history, func(record events.Record) bool { return bytes.Contains(record.Data, []byte(`"id":"`+commit.ID+`"`)) })
		if err != nil || at < 0 {
			return
		}
		changed := slices.Clone(history)
		if changed[at].Data, err = commit.Encode(); err != nil {
			return
		}
		_, err = audit.Verify(t.Context(), changed, nil)
		if _, named := errors.AsType[*audit.Fault](err); err != nil && !named {
			t.Errorf("the error names no commit: %v", err)
		}
	})
}
