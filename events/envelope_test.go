package events

import (
	"bytes"
	"os"
	"reflect"
	"testing"
)

// storedJob gives the commits of a real job, as the log holds them.
func storedJob(t testing.TB) (commits [][]byte) {
	job, err := os.ReadFile("../internal/audit/audittest/job.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(job) {
		commit, err := decodeAnyLayout(0, line)
		if err != nil {
			t.Fatal(err)
		}
		data, err := commit.Encode()
		if err != nil {
			t.Fatal(err)
		}
		commits = append(commits, data)
	}
	return commits
}

func TestTheShortcutTakesWhatEncodeWrites(t *testing.T) {
	for _, data := range storedJob(t) {
		if _, ok := decodeAsWritten(data); !ok {
			t.Errorf("it is left to the decoder: %s", data)
		}
	}
}

func FuzzTheShortcutAgreesWithTheDecoder(f *testing.F) {
	job := storedJob(f)
	for _, data := range job {
		f.Add(data)
	}
	for _, edit := range [][2]string{
		{`{"v":1`, `{"v":2`}, {`{"v":1`, `{"v":01`}, {`{"v":1`, `{"v":4294967297`}, {`{"v":1`, `{"seq":7,"v":1`},
		{`"prev":0`, `"prev":18446744073709551616`}, {`"prev":0`, `"prev":0.5`}, {`"prev":0`, `"prev":null`},
		{`"by":"`, `"by":"\u003c\"`}, {`"by":"`, `"by":"é`}, {`"by":"`, "\"by\":\"\xff"}, {`"by":"`, "\"by\":\"\n"},
		{`"time":"`, `"time":"1`}, {`,"events":`, `,"request":"r","events":`}, {`,"events":`, `,"new":1,"events":`},
		{`,"crc"`, `,"by":"another","crc"`}, {`,"crc"`, `,"crd"`},
	} {
		f.Add(bytes.Replace(job[0], []byte(edit[0]), []byte(edit[1]), 1))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, ok := decodeAsWritten(data)
		if want, err := decodeAnyLayout(0, data); ok && (err != nil || !reflect.DeepEqual(got, want)) {
			t.Errorf("got %+v\nwant %+v, %v", got, want, err)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	job := storedJob(b)
	for i := 0; b.Loop(); i++ {
		if _, err := Decode(1, job[i%len(job)]); err != nil {
			b.Fatal(err)
		}
	}
}
