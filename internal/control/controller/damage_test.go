package controller_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/control/vault"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive/store"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/objects"
)

// said is what a controller has logged.
type said struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *said) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(line)
}

func (s *said) await(t testing.TB, part string) {
	t.Helper()
	testbed.Eventually(t, "the controller has said "+part, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return strings.Contains(s.text.String(), part)
	})
}

func configMap(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %s}}", name, value)
}

// harms are done to a stream's directory.
var harms = map[string]func(stream string) error{
	"cut short": func(stream string) error {
		block := filepath.Join(stream, "msgs", "1.blk")
		info, err := os.Stat(block)
		if err != nil {
			return err
		}
		return os.Truncate(block, info.Size()-1)
	},
	"emptied":       func(stream string) error { return os.Truncate(filepath.Join(stream, "msgs", "1.blk"), 0) },
	"block removed": func(stream string) error { return os.Remove(filepath.Join(stream, "msgs", "1.blk")) },
	"removed":       os.RemoveAll,
}

// afterEachHarm gives check a rig whose controller is stopped, with something in each store, and one of them damaged.
func afterEachHarm(t *testing.T, stream string, check func(r *rig, log *said)) {
	r := start(t)
	r.runAndDelete(job("old"))
	r.archive()
	r.accept(commands.ApplyConfigMap, configMap("first", "one"))
	r.accept(commands.ApplyConfigMap, configMap("last", "two"))
	r.await(r.accept(commands.CreatePod, job("first")), commands.StageFinished)
	r.await(r.accept(commands.CreatePod, job("last")), commands.StageFinished)
	testbed.Eventually(t, "the log's end is marked", func() bool {
		var seen struct{ Seq uint64 }
		text, _ := os.ReadFile(r.options.Dir.Seen())
		return len(r.nodes()) == 0 && json.Unmarshal(text, &seen) == nil && seen.Seq == r.logLength()
	})
	copyOf := func(t *testing.T, dir datadir.Dir) datadir.Dir {
		to := t.TempDir()
		testbed.Must(t, os.RemoveAll(dir.Reserve()))
		testbed.Must(t, os.CopyFS(to, os.DirFS(string(dir))))
		return datadir.Dir(to)
	}
	// Every write is synced, so the files of an idle controller are what a crash leaves.
	stops := map[string]datadir.Dir{"a crash": copyOf(t, r.options.Dir), "a stop": r.options.Dir}
	r.controller.Stop()
	for stop, dir := range stops {
		for name, harm := range harms {
			t.Run(name+" after "+stop, func(t *testing.T) {
				damaged, log := &rig{TB: t, options: r.options}, &said{}
				damaged.options.Dir, damaged.options.Log = copyOf(t, dir), slog.New(slog.NewTextHandler(log, nil))
				testbed.Must(t, harm(filepath.Join(damaged.options.Dir.Store(), "jetstream", "CTL", "streams", stream)))
				check(damaged, log)
			})
		}
	}
}

func (r *rig) wantDamagedLog() {
	r.Helper()
	for range 2 {
		if c, err := controllertest.Try(r, r.options.Options, r.options.Apply); err == nil {
			c.Stop()
			r.Fatal("the controller starts")
		} else if !strings.Contains(err.Error(), "the log is damaged") {
			r.Fatal(err)
		}
	}
	r.options.AcceptDamage = true
	r.up()
	r.accept(commands.Resume, "{}")
	r.await(r.accept(commands.CreatePod, job("new")), commands.StageFinished)
	r.options.AcceptDamage = false
	r.restart()
}

func (r *rig) wantBackupToLack(what string) {
	r.Helper()
	taken, err := r.client.Backup(r.Context())
	testbed.Must(r, err)
	if lacks := strings.Join(taken.Lacks, " "); !strings.Contains(lacks, what) {
		r.Errorf("the backup is said to lack %q", lacks)
	}
}

func TestADamagedLogIsNamedAndCanBeAccepted(t *testing.T) {
	afterEachHarm(t, events.Stream, func(r *rig, _ *said) { r.wantDamagedLog() })
}

func TestALogThatHasLostOnlyItsDescriptionComesBackWhole(t *testing.T) {
	r := start(t)
	r.runAndDelete(job("old"))
	before := r.verify()
	r.controller.Stop()
	testbed.Must(t, os.Truncate(filepath.Join(r.options.Dir.Store(), "jetstream", "CTL", "streams", events.Stream, "meta.inf"), 10))
	r.wantDamagedLog()
	r.verify(before)
}

func TestLostValuesAreNamedAndApplyingThemAgainMendsThem(t *testing.T) {
	afterEachHarm(t, vault.Stream, func(r *rig, log *said) {
		r.up()
		log.await(r, "lost the values of configmap/default/last")
		r.wantBackupToLack("configmap/default/last")
		// These must not be taken for the lost ones, whose sequence is free again.
		r.accept(commands.ApplyConfigMap, configMap("another", "private"))
		r.accept(commands.ApplyConfigMap, configMap("one-more", "private"))
		if refusal := r.refuse(commands.Internal, commands.GetConfigMap, "name: last"); !strings.Contains(refusal.Message, "apply it again") {
			r.Error(refusal.Message)
		}
		if listed := string(r.request(commands.ListConfigMaps, "{}").Data); !strings.Contains(listed, `"one-more"`) ||
			!strings.Contains(listed, "apply it again") {
			r.Errorf("the listing is %s", listed)
		}
		if reply := r.accept(commands.ApplyConfigMap, configMap("last", "two")); reply.Unchanged {
			r.Error("the same values change nothing")
		}
		if shown := string(r.request(commands.GetConfigMap, "name: last").Data); !strings.Contains(shown, `"key":"two"`) {
			r.Errorf("the mended object is %s", shown)
		}
	})
}

// outputOf has each gap in brackets.
func (r *rig) outputOf(name string, options client.OutputOptions) (text string) {
	r.Helper()
	options.Container = "main"
	for piece, err := range r.client.Output(r.Context(), commands.Get{Name: name}, options) {
		testbed.Must(r, err)
		if gap := piece.Gap(); gap != "" {
			text += "[" + gap + "]"
		}
		text += string(piece.Data)
	}
	return text
}

func TestLostOutputIsNamedAndShowsAsAGap(t *testing.T) {
	afterEachHarm(t, output.Stream, func(r *rig, log *said) {
		r.up()
		log.await(r, "the stored output is damaged")
		r.await(r.accept(commands.CreatePod, job("new")), commands.StageFinished)
		r.restart()
		if text := r.outputOf("last", client.OutputOptions{}); !strings.Contains(text, output.Damage.Explain()) {
			r.Errorf("the lost output shows as %q", text)
		}
		if text := r.outputOf("new", client.OutputOptions{}); text != "hello\n" {
			r.Errorf("later output shows as %q", text)
		}
	})
}

// The server notices a changed message only when it reads it, and counts it as pending for ever.
func TestOutputThatWasChangedOnDiskShowsAsAGap(t *testing.T) {
	r := start(t)
	only, last := r.accept(commands.CreatePod, job("only")), r.accept(commands.CreatePod, job("last"))
	r.await(only, commands.StageFinished)
	r.await(last, commands.StageFinished)
	source := output.Source{Namespace: "default", Pod: "last", UID: last.UID, Container: "main"}
	tail := output.Chunk{Run: output.Run{Attempt: 1}, Offset: int64(len("hello\n")), Data: []byte("result=42\n")}
	r.controller.Stop()
	server := natstest.Start(t, r.options.Dir.Store())
	stored, err := output.OpenStore(t.Context(), server.JS, 1, 0)
	testbed.Must(t, err)
	testbed.Must(t, stored.Writer(source, 1<<20).Append(t.Context(), tail))
	server.Conn.Close()
	server.Stop()

	block := filepath.Join(r.options.Dir.Store(), "jetstream", "CTL", "streams", output.Stream, "msgs", "1.blk")
	data, err := os.ReadFile(block)
	testbed.Must(t, err)
	ofOnly := bytes.Index(data, []byte(only.UID))
	data[ofOnly+bytes.Index(data[ofOnly:], []byte("hello"))]++
	data[bytes.Index(data, tail.Data)]++
	testbed.Must(t, os.WriteFile(block, data, 0o600))
	r.up()

	gap := "[" + client.Output{Lost: output.Damage.Explain()}.Gap() + "]"
	var readers sync.WaitGroup
	want := func(name string, options client.OutputOptions, text string) {
		readers.Go(func() {
			if got := r.outputOf(name, options); got != text {
				t.Errorf("the output of %s shows as %q, want %q", name, got, text)
			}
		})
	}
	want("only", client.OutputOptions{}, gap)
	want("last", client.OutputOptions{}, "hello\n"+gap)
	want("last", client.OutputOptions{Tail: new(int64(1))}, "hello\n"+gap)
	readers.Wait()
}

func TestALostArchiveIsNamed(t *testing.T) {
	afterEachHarm(t, objects.StreamOf(store.Bucket), func(r *rig, log *said) {
		r.up()
		names, err := r.finishedIn(events.Key{})
		if err == nil && names == "old first last " { // The end of the stream had only the removal of a partial name.
			return
		}
		log.await(r, "is missing or damaged")
		r.wantBackupToLack("cellactor-0000000001-")
		if err == nil || !strings.Contains(err.Error(), "cellactor-0000000001-") {
			r.Errorf("the history tells of %q: %v", names, err)
		}
	})
}
