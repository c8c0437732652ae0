package events_test

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/cellactor/cellactor/events"
)

func BenchmarkDecode(b *testing.B) {
	job, err := os.ReadFile("../internal/audit/audittest/job.jsonl")
	if err != nil {
		b.Fatal(err)
	}
	lines := slices.Collect(bytes.Lines(job))
	for i := 0; b.Loop(); i++ {
		if _, err := events.Decode(1, lines[i%len(lines)]); err != nil {
			b.Fatal(err)
		}
	}
}
