package journal

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"testing"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

var claim = events.Claim{Pod: "job", UID: "1", Node: "cell"}

// fullStore is a fake sink that has no room for files.
type fullStore struct{ chunks, requests int }

func (s *fullStore) Output(context.Context, events.Claim, output.Chunk) error {
	s.chunks++
	return nil
}

func (s *fullStore) Files(context.Context, events.Claim, files.Request) (files.Response, error) {
	s.requests++
	return files.Response{}, commands.Refuse(commands.TooLarge, "the store is full")
}

func play(t *testing.T, sink Sink, journal []byte) (Player, error) {
	player := Player{Claim: claim, Sink: sink, Log: slog.New(slog.DiscardHandler)}
	err := player.Play(t.Context(), bytes.NewReader(journal))
	return player, err
}

func sample() []byte {
	data := []byte("blob")
	put := OfFiles(files.Request{Op: files.Put, Blobs: []files.Blob{files.BlobOf(data)}, Data: data})
	result := OfResult(protocol.Report{Claim: events.Claim{Pod: "other"}})
	return slices.Concat(OfClaim(claim), put, put, OfOutput(output.Chunk{Data: data}), result)
}

func TestRefusedFilesCostNeitherOutputNorResult(t *testing.T) {
	var sink fullStore
	player, err := play(t, &sink, sample())
	if err != nil || sink != (fullStore{chunks: 1, requests: 1}) {
		t.Errorf("the sink has had %+v: %v", sink, err)
	}
	if player.Result == nil || player.Result.Claim != claim {
		t.Errorf("the result is %+v, and must be about the player's own claim", player.Result)
	}
}

func TestWhatIsDamaged(t *testing.T) {
	for name, journal := range map[string][]byte{
		"another pod's":       OfClaim(events.Claim{Pod: "other"}),
		"an unknown kind":     record('?', nil),
		"a huge record":       {byte(kindOutput), 0xff, 0xff, 0xff, 0xff},
		"a name of a file":    Abridge(OfClaim(claim), []files.Place{{Size: 1, File: "file"}}),
		"no JSON":             record(kindResult, []byte("{")),
		"a blob with no data": OfFiles(files.Request{Op: files.Put, Blobs: []files.Blob{files.BlobOf([]byte("blob"))}}),
	} {
		if _, err := play(t, &fullStore{}, journal); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzJournal(f *testing.F) {
	f.Add(sample())
	f.Fuzz(func(t *testing.T, journal []byte) {
		contents := Scan(io.NewSectionReader(bytes.NewReader(journal), 0, int64(len(journal))))
		player, err := play(t, &fullStore{}, journal[:contents.Size])
		if err == nil && contents.Complete != (player.Result != nil) || err != nil && !errors.Is(err, ErrDamaged) {
			t.Errorf("the scan gives %+v, and the player %+v: %v", contents, player.Result, err)
		}
	})
}

func expand(journal []byte, dir string) ([]byte, error) {
	return io.ReadAll(Expand(io.NewSectionReader(bytes.NewReader(journal), 0, int64(len(journal))), dir))
}

func TestAJournalWithoutNamesExpandsToItself(t *testing.T) {
	for _, journal := range [][]byte{nil, sample(), append(sample(), "damage"...)} {
		if got, err := expand(journal, ""); err != nil || !bytes.Equal(got, journal) {
			t.Errorf("%q expands to %q: %v", journal, got, err)
		}
	}
}

func FuzzExpand(f *testing.F) {
	f.Add(append(sample(), Abridge(OfClaim(claim), []files.Place{{At: 7, Size: 2, File: "a"}, {At: 12, Size: 1, File: "../b"}})...))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, journal []byte) {
		got, err := expand(journal, dir)
		if err != nil && !errors.Is(err, io.EOF) || len(got) > len(journal)*maxBody {
			t.Errorf("%d bytes expand to %d: %v", len(journal), len(got), err)
		}
	})
}
