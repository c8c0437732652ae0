package spool

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/cellactor/cellactor/internal/api/output"
)

func newSpool(t *testing.T, dir string, limit int64) *Spool {
	s := New(dir, limit, slog.New(slog.DiscardHandler))
	t.Cleanup(s.Close)
	return s
}

// ship ships while fill runs and until the spool is empty.
func ship(t *testing.T, s *Spool, fill func()) (chunks []output.Chunk) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var shipper sync.WaitGroup
	shipper.Go(func() {
		s.Ship(ctx, func(chunk output.Chunk) error {
			if !chunk.Valid() || chunk.Lost == "" && chunk.Marks[0].Index != 0 {
				t.Errorf("a chunk has %d bytes and the marks %v", len(chunk.Data), chunk.Marks)
			}
			chunks = append(chunks, chunk)
			return nil
		})
	})
	fill()
	if err := s.Shipped(ctx, s.End()); err != nil {
		t.Error(err)
	}
	cancel()
	shipper.Wait()
	return chunks
}

// afterGap wants the chunks to begin with a marker, and gives the others.
func afterGap(t *testing.T, chunks []output.Chunk, cause output.Cause) []output.Chunk {
	t.Helper()
	if marker := chunks[0]; marker.Lost != cause || marker.Offset != 0 || marker.Run != chunks[1].Run {
		t.Fatalf("the gap begins with %.80v, want the cause %s", marker, cause)
	}
	return chunks[1:]
}

func noise(random *rand.Rand, size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

func TestEveryByteArrivesInOrderWithItsStream(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newSpool(t, t.TempDir(), 16<<20)
		var want, got [3][2][]byte
		var offsets [3]int64
		chunks := ship(t, s, func() {
			for run := range want {
				for range 100 {
					stream, data := random.IntN(2), noise(random, 1+random.IntN(1<<random.IntN(18)))
					want[run][stream] = append(want[run][stream], data...)
					fill(s, run, bytes.NewReader(data), stream == 1)
				}
			}
		})
		for _, chunk := range chunks {
			run := chunk.Run.Number
			if chunk.Offset != offsets[run] {
				t.Fatalf("seed %d: run %d goes from %d to %d", seed, run, offsets[run], chunk.Offset)
			}
			offsets[run] += int64(len(chunk.Data))
			for i, mark := range chunk.Marks {
				end, stream := len(chunk.Data), 0
				if i+1 < len(chunk.Marks) {
					end = chunk.Marks[i+1].Index
				}
				if mark.Stderr {
					stream = 1
				}
				got[run][stream] = append(got[run][stream], chunk.Data[mark.Index:end]...)
			}
		}
		for run := range want {
			if !bytes.Equal(got[run][0], want[run][0]) || !bytes.Equal(got[run][1], want[run][1]) {
				t.Errorf("seed %d: run %d arrived changed", seed, run)
			}
		}
	}
}

func TestWhatHasPiledUpIsCoalesced(t *testing.T) {
	s := newSpool(t, t.TempDir(), DefaultLimit)
	fill(s, 0, iotest.OneByteReader(strings.NewReader(strings.Repeat("x", 2*output.MaxChunkMarks))), false)
	fill(s, 1, bytes.NewReader(make([]byte, 3*output.MaxChunkBytes)), false)
	if chunks := ship(t, s, func() {}); len(chunks) != 5 {
		t.Errorf("got %d chunks, want 5 full ones", len(chunks))
	}
}

func TestPastTheLimitTheOldestGoesAndTheGapShows(t *testing.T) {
	const limit = 4 << 20
	s := newSpool(t, t.TempDir(), limit)
	data := noise(rand.New(rand.NewPCG(1, 0)), 3*limit)
	fill(s, 0, bytes.NewReader(data), false)
	chunks := afterGap(t, ship(t, s, func() {}), output.NodeBacklog)
	var kept []byte
	for _, chunk := range chunks {
		kept = append(kept, chunk.Data...)
	}
	if len(kept) > limit || len(kept) < limit*9/10 || !bytes.Equal(kept, data[chunks[0].Offset:]) {
		t.Errorf("kept %d bytes from offset %d, of %d", len(kept), chunks[0].Offset, len(data))
	}
}

func TestADiskThatFailsLosesNothingThatFitsInMemory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "later")
	s := newSpool(t, dir, DefaultLimit)
	fill(s, 0, strings.NewReader("in memory, "), false)
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	fill(s, 0, io.MultiReader(strings.NewReader("on "), strings.NewReader("disk")), false)
	if chunks := ship(t, s, func() {}); len(chunks) != 2 || chunks[1].Offset != 11 ||
		string(chunks[0].Data)+string(chunks[1].Data) != "in memory, on disk" {
		t.Errorf("got %+v", chunks)
	}
}

func TestWithoutADiskTheNewestIsKeptAndEveryGapShows(t *testing.T) {
	s := newSpool(t, filepath.Join(t.TempDir(), "absent"), DefaultLimit)
	data := noise(rand.New(rand.NewPCG(1, 0)), 2*memoryLimit)
	fill(s, 0, bytes.NewReader(data[:1000]), false)
	fill(s, 1, bytes.NewReader(data), false)
	chunks := ship(t, s, func() {})
	chunks = slices.Concat(afterGap(t, chunks[:2], output.NodeDisk), afterGap(t, chunks[2:], output.NodeDisk))
	if tail := chunks[0]; tail.Run.Number != 0 || tail.Offset == 0 || !bytes.Equal(tail.Data, data[tail.Offset:1000]) {
		t.Fatalf("the run that was dropped shows as %+v", tail)
	}
	var kept []byte
	for _, chunk := range chunks[1:] {
		kept = append(kept, chunk.Data...)
	}
	if len(kept) > memoryLimit || len(kept) < memoryLimit*9/10 || !bytes.Equal(kept, data[chunks[1].Offset:]) {
		t.Errorf("kept %d bytes from offset %d, of %d", len(kept), chunks[1].Offset, len(data))
	}
}

func fill(s *Spool, run int, stream io.Reader, stderr bool) {
	buffer := make([]byte, MaxPiece)
	for n, _ := stream.Read(buffer); n > 0; n, _ = stream.Read(buffer) {
		s.Add(run, buffer[:n], stderr)
	}
}
