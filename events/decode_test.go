package events

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"
)

func TestTheShortcutReadsWhatTheGeneralDecoderDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string {
		if random.IntN(10) > 0 {
			return []string{"", "plain", "a/b:c"}[random.IntN(3)]
		}
		return []string{`","events":[]`, `x,"events":`, "é", "<", "back\\slash", `,"crc":"`}[random.IntN(6)]
	}
	shortcuts := 0
	for range 5000 {
		data, err := Commit{
			Format: Format, ID: text(), Kind: Kind(text()), Namespace: text(), Name: text(), UID: text(), Version: random.Uint64() >> random.IntN(64),
			Prev: random.Uint64N(3), Time: time.Unix(random.Int64N(1<<32), random.Int64N(1e9)).UTC(), By: text(), Cause: text(), Request: text(),
			Events: List{PodWaiting{Reason: text()}, Unknown{"Novel", []byte(`{"type":"Novel"}`)}, PodDeleted{}}[:1+random.IntN(3)],
		}.Encode()
		if err != nil {
			t.Fatal(err)
		}
		if _, _, usual := cutEnvelope(data); usual {
			shortcuts++
		}
		var want Commit
		if err := json.Unmarshal(data, &want); err != nil {
			t.Fatal(err)
		}
		if got, err := Decode(0, data); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s gives\n%+v (%v), want\n%+v", data, got, err, want)
		}
	}
	if shortcuts < 1000 || shortcuts > 4000 {
		t.Errorf("%d of the commits took the shortcut", shortcuts)
	}
}

func BenchmarkDecode(b *testing.B) {
	job, err := os.ReadFile("../internal/audit/audittest/job.jsonl")
	if err != nil {
		b.Fatal(err)
	}
	lines := slices.Collect(bytes.Lines(job))
	for i, line := range lines {
		_, fields, _ := bytes.Cut(bytes.TrimSpace(line), []byte(","))
		lines[i] = append([]byte("{"), fields...)
	}
	for i := 0; b.Loop(); i++ {
		if _, err := Decode(1, lines[i%len(lines)]); err != nil {
			b.Fatal(err)
		}
	}
}
