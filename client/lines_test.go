package client

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/output"
)

// twoStreams gives random chunks, the text of each stream, and the lines of both in the order in which they end.
func twoStreams(random *rand.Rand, run output.Run) (chunks []output.Chunk, streams [2]string, lines []string) {
	var open [2]string
	var offset int64
	for range 1 + random.IntN(6) {
		chunk := output.Chunk{Run: run, Offset: offset}
		for range 1 + random.IntN(6) {
			stream := random.IntN(2)
			char := []string{"o\n", "e\n"}[stream][random.IntN(2)]
			chunk.Marks = append(chunk.Marks, output.Mark{Index: len(chunk.Data), Stderr: stream == 1})
			chunk.Data = append(chunk.Data, char)
			streams[stream] += string(char)
			open[stream] += string(char)
			if char == '\n' {
				lines = append(lines, open[stream])
				open[stream] = ""
			}
		}
		chunks = append(chunks, chunk)
		offset += int64(len(chunk.Data))
	}
	if open[0] != "" && open[1] != "" {
		open[0] += "\n"
	}
	return chunks, streams, slices.DeleteFunc(append(lines, open[:]...), func(line string) bool { return line == "" })
}

func TestEachStreamKeepsItsLinesWholeAtEveryTail(t *testing.T) {
	fake := newFakeController(t)
	fake.serve(commands.GetPod, func(*nats.Msg) (any, *commands.Error) { return podAt("a", 1, commands.StageFinished), nil })
	c := connect(t, fake.config)
	store, err := output.OpenStore(t.Context(), c.js, 1, 0)
	must(t, err)
	writer := store.Writer(output.Source{Namespace: "default", Pod: "a", UID: "u", Container: "main"}, 1<<20)
	for seed := 1; seed <= 25; seed++ {
		chunks, streams, lines := twoStreams(rand.New(rand.NewPCG(uint64(seed), 0)), output.Run{Attempt: seed})
		for _, chunk := range chunks {
			must(t, writer.Append(t.Context(), chunk))
		}
		want := func(text string, stream OutputStream, tail *int64) {
			var got []byte
			options := OutputOptions{Container: "main", Attempt: seed, WholeLines: true, Stream: stream, Tail: tail}
			for piece, err := range c.Output(t.Context(), commands.Get{Name: "a"}, options) {
				must(t, err)
				got = append(got, piece.Data...)
			}
			if string(got) != text {
				t.Fatalf("seed %d, stream %q: got %q, want %q", seed, stream, got, text)
			}
		}
		want(strings.Join(lines, ""), BothStreams, nil)
		want(streams[0], Stdout, nil)
		want(streams[1], Stderr, nil)
		for tail := range len(lines) + 1 {
			want(strings.Join(lines[len(lines)-tail:], ""), BothStreams, new(int64(tail)))
		}
		if own := slices.Collect(strings.Lines(streams[1])); len(own) > 0 {
			want(own[len(own)-1], Stderr, new(int64(1)))
		}
	}
}

func TestALineWithoutEndIsNotHeldForEver(t *testing.T) {
	emitted := 0
	joiner := lineJoiner{always: true, emit: func(piece Output) error {
		emitted += len(piece.Data)
		return nil
	}}
	for range 3 {
		must(t, joiner.add(Output{Data: make([]byte, maxHeldBytes)}))
	}
	if emitted != 2*maxHeldBytes {
		t.Errorf("%d bytes have been passed on", emitted)
	}
}
