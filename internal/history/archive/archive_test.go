package archive_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit/audittest"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
)

func read(t *testing.T, source archive.Source, options client.LogOptions) (history audittest.History, err error) {
	for record, err := range source.Records(t.Context(), options) {
		if err != nil {
			return history, err
		}
		history = append(history, record)
	}
	return history, nil
}

func wantSame(t *testing.T, got, want archive.Source, options client.LogOptions) {
	t.Helper()
	have, err := read(t, got, options)
	testbed.Must(t, err)
	should, _ := read(t, want, options)
	if len(should) == 0 || !bytes.Equal(have.Export(), should.Export()) || have[0].Key != should[0].Key {
		t.Errorf("%+v gives %d commits, which are not the %d that it should", options, len(have), len(should))
	}
}

func text(data []byte) *archive.Files {
	return &archive.Files{Paths: []string{"-"}, Stdin: bytes.NewReader(data)}
}

func TestAnExportIsReadAsPeopleSaveIt(t *testing.T) {
	var log eventlog.Memory
	audittest.Jobs(t, &log, 1, 1)
	data, err := events.Commit{
		Format: events.Format, Kind: events.KindNode, Name: "a.b", By: "<é & \u2028>", Events: events.List{events.NothingChanged{}},
	}.Encode()
	testbed.Must(t, err)
	history := append(audittest.Of(t, &log), events.Record{Key: events.NodeKey("a.b"), Seq: 21, Data: data})
	clean := history.Export()

	var zipped, relaid bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	_, _ = zip.Write(clean)
	testbed.Must(t, zip.Close())
	sorted := json.NewEncoder(&relaid)
	sorted.SetEscapeHTML(false)
	for line := range bytes.Lines(clean) {
		var fields map[string]any
		testbed.Must(t, json.Unmarshal(line, &fields))
		testbed.Must(t, sorted.Encode(fields))
	}
	windows := bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n"))
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(windows)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes(clean)
	for name, saved := range map[string][]byte{
		"clean": clean, "gzip": zipped.Bytes(), "jq -S": relaid.Bytes(), "UTF-16LE": little,
		"UTF-16BE": big, "no last newline": bytes.TrimSpace(clean),
		"mark and CRLF": append([]byte("\uFEFF"), windows...), "CR": bytes.ReplaceAll(clean, []byte("\n"), []byte("\r")),
		"blank lines": bytes.ReplaceAll(clean, []byte("\n"), []byte(" \n\n")),
	} {
		got, err := read(t, text(saved), client.LogOptions{})
		if diff := cmp.Diff(history, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}

	for _, field := range []string{`"approved":true`, `"by":"another"`} {
		added, _ := read(t, text(bytes.Replace(relaid.Bytes(), []byte(`{"by"`), []byte(`{`+field+`,"by"`), 1)), client.LogOptions{})
		if events.Intact(added[0].Data) {
			t.Errorf("the added %s passes for layout", field)
		}
	}
	for saved, says := range map[string]string{
		string(windows[:len(windows)-9]): "line 21: it is not a commit", string(data): "line 1: it has no seq",
		strings.Repeat("x", 9<<20):              "longer than 8 MiB",
		string(zipped.Bytes()[:zipped.Len()/2]): "unexpected EOF", strings.Repeat("[", 1<<20): "not a commit", "\n": "has no commit",
	} {
		if _, err := read(t, text([]byte(saved)), client.LogOptions{}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

// A stream is a log that has gaps as the real one reports them.
type stream struct {
	eventlog.Memory
	t   *testing.T
	dir string
	// whole has what has ever been appended.
	whole   audittest.History
	end     checkpoint.Checkpoint
	cluster events.Commit
	// onRead, if set, is called once, before the stream's next record.
	onRead func()
}

func (s *stream) Records(_ context.Context, options client.LogOptions) iter.Seq2[events.Record, error] {
	return func(yield func(events.Record, error) bool) {
		if do := s.onRead; do != nil && options.Entity != events.ClusterKey {
			s.onRead = nil
			do()
		}
		for record := range audittest.Of(s.t, s).Records(s.t.Context(), options) {
			options.After++
			if options.Whole && options.Entity == (events.Key{}) && record.Seq != options.After {
				yield(events.Record{}, client.ErrGap)
				return
			}
			if !yield(record, nil) {
				return
			}
		}
	}
}

func (s *stream) catchUp() {
	fresh, _ := read(s.t, audittest.Of(s.t, s), client.LogOptions{After: uint64(len(s.whole))})
	s.whole = append(s.whole, fresh...)
}

func (s *stream) archive() (path string) {
	s.catchUp()
	written := audittest.WriteArchive(s.t, s.dir, s.end, s.whole.Records(s.t.Context(), client.LogOptions{After: s.end.Seq}))
	s.end, _ = checkpoint.EndOf(written)
	s.cluster = events.Commit{
		Format: events.Format, Kind: events.KindCluster, Name: events.ClusterKey.Name, Prev: s.cluster.Seq, Events: events.List{written},
	}
	data, err := s.cluster.Encode()
	testbed.Must(s.t, err)
	s.cluster.Seq, err = s.Append(s.t.Context(), eventlog.Entry{Key: events.ClusterKey, Prev: s.cluster.Prev, Data: data})
	testbed.Must(s.t, err)
	s.catchUp()
	for _, record := range s.whole {
		if record.Key.Kind == events.KindPod {
			testbed.Must(s.t, s.Purge(s.t.Context(), record.Key, written.Through))
		}
	}
	return filepath.Join(s.dir, written.File)
}

func (s *stream) live(name string) {
	testbed.Must(s.t, audittest.Live(s.t.Context(), s, name, map[events.Key]events.Commit{}))
	s.catchUp()
}

func TestArchivesAndTheStreamAreOneHistory(t *testing.T) {
	s := &stream{t: t, dir: t.TempDir()}
	audittest.Jobs(t, s, 120, 7) // This fills more than one frame.
	first := s.archive()
	s.live("second")
	second := s.archive()
	s.live("third")
	joined := archive.Joined{Stream: s, Dir: s.dir}
	for _, options := range []client.LogOptions{
		{}, {After: 2000}, {After: 2410}, {After: 2430}, {Entity: events.Key{Kind: events.KindNode}},
		{Entity: events.PodKey("default", "job-0")}, {Entity: events.PodKey("default", "job-119")},
		{Entity: events.Key{Kind: events.KindPod, Name: "second"}},
	} {
		wantSame(t, joined, s.whole, options)
	}
	wantSame(t, &archive.Files{Paths: []string{first, second}}, s.whole[:s.end.Seq], client.LogOptions{})

	s.onRead = func() { s.archive() }
	overtaken, err := read(t, joined, client.LogOptions{})
	testbed.Must(t, err)
	wantSame(t, overtaken, s.whole, client.LogOptions{})

	s.live("fourth")
	s.onRead = func() { s.archive() }
	if _, err := read(t, joined, client.LogOptions{Entity: events.Key{Kind: events.KindPod}}); err == nil ||
		!strings.Contains(err.Error(), "try again") {
		t.Errorf("a filtered read that is overtaken: %v", err)
	}

	if end, err := joined.Check(t.Context()); err != nil || end != s.end {
		t.Errorf("the archives check out to %s: %v", end, err)
	}
	testbed.Must(t, os.Truncate(second, 100))
	if _, err := joined.Check(t.Context()); err == nil || !strings.Contains(err.Error(), second) {
		t.Errorf("with an archive cut short: %v", err)
	}
	testbed.Must(t, os.Remove(second))
	if source, err := joined.Since(t.Context(), s.end.Seq, time.Time{}); err != nil || source == archive.Source(s) {
		t.Errorf("a moment within the archives does without them (%v)", err)
	}
	if _, err := read(t, joined, client.LogOptions{}); err == nil || !strings.Contains(err.Error(), filepath.Base(second)) {
		t.Errorf("without an archive: %v", err)
	}
	joined.Absent = func(archive.Entry, error) error { return nil }
	wantSame(t, joined, slices.DeleteFunc(s.whole, func(r events.Record) bool { return r.Key.Name == "second" }), client.LogOptions{})
}

func TestADamagedArchiveNeverGivesAnotherHistory(t *testing.T) {
	s := &stream{t: t, dir: t.TempDir()}
	s.live("job")
	path, random := s.archive(), rand.New(rand.NewPCG(1, 2))
	whole, err := os.ReadFile(path)
	testbed.Must(t, err)
	for at := range 200 {
		damaged := slices.Clone(whole)
		if at > 50 { // The index comes first.
			at = random.IntN(len(whole))
		}
		damaged[at] ^= 1 << random.IntN(8)
		if random.IntN(4) == 0 {
			damaged = whole[:at]
		}
		testbed.Must(t, os.WriteFile(path, damaged, 0o600))
		if got, err := read(t, archive.Joined{Stream: s, Dir: s.dir}, client.LogOptions{}); err == nil {
			wantSame(t, got, s.whole, client.LogOptions{})
		} else if !strings.Contains(err.Error(), path) {
			t.Errorf("the error does not name the file: %v", err)
		}
	}
}
