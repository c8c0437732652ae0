package store_test

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"testing"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
	"github.com/cellactor/cellactor/internal/history/archive/store"
	"github.com/cellactor/cellactor/internal/history/audit/audittest"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
	"github.com/cellactor/cellactor/internal/system/objects"
)

func open(t *testing.T) (*store.Store, *natstest.Server) {
	server := natstest.Start(t, t.TempDir())
	archives, err := store.Open(t.Context(), server.JS, 1)
	testbed.Must(t, err)
	return archives, server
}

func historyOf(t *testing.T, jobs int) audittest.History {
	var log eventlog.Memory
	audittest.Jobs(t, &log, jobs, 7)
	return audittest.Of(t, &log)
}

func write(t *testing.T, archives *store.Store, history audittest.History) (events.ArchiveWritten, error) {
	return archives.Write(t.Context(), checkpoint.Checkpoint{}, history.Records(t.Context(), client.LogOptions{}),
		func(*events.ArchiveWritten) error { return nil })
}

func TestNoArchiveIsWrittenOfADamagedLog(t *testing.T) {
	archives, server := open(t)
	changed := historyOf(t, 1)
	changed[4].Data = bytes.Replace(changed[4].Data, []byte("launch"), []byte("lunch"), 1)
	for says, history := range map[string]audittest.History{
		"commit 5 is damaged": changed, "commit 3 is missing from the log": slices.Delete(historyOf(t, 1), 2, 3),
		"commit 1 is missing from the log": nil,
	} {
		_, err := write(t, archives, history)
		stream, streamErr := server.JS.Stream(t.Context(), objects.StreamOf(store.Bucket))
		testbed.Must(t, streamErr)
		if left := stream.CachedInfo().State.Msgs; err == nil || err.Error() != says || left > 0 {
			t.Errorf("got %v and %d messages, want %q", err, left, says)
		}
	}
}

func TestASearchGivesEachCommitOnceOverItsPages(t *testing.T) {
	archives, _ := open(t)
	history := historyOf(t, 250) // This fills several frames, chunks and pages.
	written, err := write(t, archives, history)
	testbed.Must(t, err)
	for _, query := range []commands.ArchiveSearch{
		{}, {Namespace: "default"}, {Kind: "node", After: 3000}, {Kind: "pod", Namespace: "default", Name: "job-249"}, {Namespace: "other"},
	} {
		var want, got []byte
		key := events.Key{Kind: events.Kind(query.Kind), Namespace: query.Namespace, Name: query.Name}
		for _, record := range history[query.After:] {
			if key.Covers(record.Key) {
				want = codec.AppendLine(want, record)
			}
		}
		query.File = written.File
		for done := false; !done; {
			page, err := archives.Search(t.Context(), query)
			testbed.Must(t, err)
			got, done = append(got, page.Data...), page.Done
			query.Offset, query.After = page.Offset, page.After
		}
		if !bytes.Equal(got, want) || query.After != written.Through {
			t.Errorf("%s gives %d bytes through commit %d, want %d through %d", key, len(got), query.After, len(want), written.Through)
		}
	}
}

func TestOnlyTheRightFileIsTakenIn(t *testing.T) {
	archives, _ := open(t)
	var file bytes.Buffer
	end, err := codec.Encode(&file, checkpoint.Checkpoint{}, historyOf(t, 2).Records(t.Context(), client.LogOptions{}))
	testbed.Must(t, err)
	span := codec.Span{File: "first.jsonl.zst", End: end}
	if archives.TakeIn(t.Context(), span, bytes.NewReader(file.Bytes()[:file.Len()-1])) == nil {
		t.Error("a file that is cut short is taken in")
	}
	if err := archives.Check(t.Context(), span); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the refused file gives %v", err)
	}
	for range 2 {
		testbed.Must(t, archives.TakeIn(t.Context(), span, bytes.NewReader(file.Bytes())))
		testbed.Must(t, archives.Check(t.Context(), span))
	}
}
