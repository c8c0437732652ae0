package output_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/control/natsserver/natstest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const limit = 1 << 20

func open(t *testing.T) (*output.Store, jetstream.JetStream) {
	js := natstest.Start(t, t.TempDir()).JS
	store, err := output.OpenStore(t.Context(), js, 1, time.Hour)
	testbed.Must(t, err)
	return store, js
}

func source(pod string) output.Source {
	return output.Source{Namespace: "default", Pod: pod, UID: "u", Container: "main"}
}

func stored(t *testing.T, js jetstream.JetStream, source output.Source) []output.Chunk {
	stream, err := js.Stream(t.Context(), output.Stream)
	testbed.Must(t, err)
	var chunks []output.Chunk
	for seq := uint64(1); ; {
		msg, err := stream.GetMsg(t.Context(), seq, jetstream.WithGetMsgSubject(source.AllRuns()))
		if err != nil {
			return chunks
		}
		chunk, err := output.Parse(msg.Subject, msg.Header, msg.Data)
		testbed.Must(t, err)
		chunks, seq = append(chunks, chunk), msg.Sequence+1
	}
}

func TestAChunkIsStoredOnceAndComesBackWhole(t *testing.T) {
	store, js := open(t)
	at := time.Unix(1700000000, 5).UTC()
	first := output.Chunk{Container: "main", Run: output.Run{Attempt: 1}, Data: []byte("a\n\x00\xff"),
		Marks: []output.Mark{{Time: at}, {Index: 2, Time: at, Stderr: true}}}
	second, nextRun := first, first
	second.Offset, nextRun.Run.Number = 4, 1
	for _, chunk := range []output.Chunk{first, first, second, nextRun, second, first, nextRun} {
		testbed.Must(t, store.Writer(source("a.b"), limit).Append(t.Context(), chunk))
	}
	if diff := cmp.Diff([]output.Chunk{first, second, nextRun}, stored(t, js, source("a.b"))); diff != "" {
		t.Error(diff)
	}
}

func TestANoisyPodLosesOnlyItsOwnOldestOutput(t *testing.T) {
	store, js := open(t)
	testbed.Must(t, store.Writer(source("quiet"), limit).Append(t.Context(), output.Chunk{Data: []byte("last words")}))
	const size, count = 16 << 10, 200
	var noisy *output.Writer
	for i := range count {
		if i%70 == 0 { // As after a restart.
			noisy = store.Writer(source("noisy"), limit)
		}
		chunk := output.Chunk{Run: output.Run{Number: i / 50}, Offset: int64(i%50) * size, Data: bytes.Repeat([]byte{byte(i)}, size)}
		testbed.Must(t, noisy.Append(t.Context(), chunk))
	}

	kept := stored(t, js, source("noisy"))
	if total := len(kept) * size; total > limit || total < limit*3/4 {
		t.Errorf("%d bytes are kept under a limit of %d", total, limit)
	}
	for i, chunk := range kept {
		if want := byte(count - len(kept) + i); chunk.Data[0] != want {
			t.Fatalf("chunk %d of those kept is number %d, want %d", i, chunk.Data[0], want)
		}
	}
	if quiet := stored(t, js, source("quiet")); len(quiet) != 1 {
		t.Errorf("the quiet pod has %d chunks", len(quiet))
	}
}

func TestTheAgeLimitFollowsTheConfiguration(t *testing.T) {
	_, js := open(t)
	for _, step := range []struct{ given, want time.Duration }{{2 * time.Hour, 2 * time.Hour}, {0, 2 * time.Hour}} {
		_, err := output.OpenStore(t.Context(), js, 1, step.given)
		testbed.Must(t, err)
		stream, err := js.Stream(t.Context(), output.Stream)
		testbed.Must(t, err)
		if got := stream.CachedInfo().Config.MaxAge; got != step.want {
			t.Errorf("opened with %s, the limit is %s, want %s", step.given, got, step.want)
		}
	}
}

func TestAWriterThatIsBehindStoresNothingTwice(t *testing.T) {
	store, js := open(t)
	stale, other := store.Writer(source("a"), limit), store.Writer(source("a"), limit)
	first, second := output.Chunk{Data: []byte("1")}, output.Chunk{Offset: 1, Data: []byte("2")}
	testbed.Must(t, stale.Append(t.Context(), first))
	testbed.Must(t, other.Append(t.Context(), second))
	if stale.Append(t.Context(), second) == nil {
		t.Error("the stale writer did not notice")
	}
	testbed.Must(t, stale.Append(t.Context(), second))
	if chunks := stored(t, js, source("a")); len(chunks) != 2 {
		t.Errorf("%d chunks are stored", len(chunks))
	}
}
