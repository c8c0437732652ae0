package spool

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/cellactor/cellactor/internal/output"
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
			if len(chunk.Data) > output.MaxChunkBytes || len(chunk.Marks) > output.MaxChunkMarks || chunk.Marks[0].Index != 0 {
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
					s.Fill(run, bytes.NewReader(data), stream == 1)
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
	s.Fill(0, iotest.OneByteReader(strings.NewReader(strings.Repeat("x", 2*output.MaxChunkMarks))), false)
	s.Fill(1, bytes.NewReader(make([]byte, 3*output.MaxChunkBytes)), false)
	if chunks := ship(t, s, func() {}); len(chunks) != 5 {
		t.Errorf("got %d chunks, want 5 full ones", len(chunks))
	}
}

func TestPastTheLimitTheOldestGoesAndTheGapShows(t *testing.T) {
	const limit = 4 << 20
	s := newSpool(t, t.TempDir(), limit)
	data := noise(rand.New(rand.NewPCG(1, 0)), 3*limit)
	s.Fill(0, bytes.NewReader(data), false)
	chunks := ship(t, s, func() {})
	var kept []byte
	for _, chunk := range chunks {
		kept = append(kept, chunk.Data...)
	}
	if len(kept) > limit || len(kept) < limit*9/10 || !bytes.Equal(kept, data[chunks[0].Offset:]) {
		t.Errorf("kept %d bytes from offset %d, of %d", len(kept), chunks[0].Offset, len(data))
	}
}

func TestADiskThatFailsBlocksNobodyAndTheGapShows(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "later")
	s := newSpool(t, dir, DefaultLimit)
	s.Fill(0, strings.NewReader("lost"), false)
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	s.Fill(0, io.MultiReader(strings.NewReader("ke"), strings.NewReader("pt")), false)
	if chunks := ship(t, s, func() {}); len(chunks) != 1 || chunks[0].Offset != 4 || string(chunks[0].Data) != "kept" {
		t.Errorf("got %+v", chunks)
	}
}
