package audittest

import (
	"bytes"
	"iter"
	"os"
	"path/filepath"
	"testing"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive/codec"
	"github.com/cellactor/cellactor/internal/history/checkpoint"
)

// WriteArchive puts the records that follow a checkpoint into an archive file in dir.
func WriteArchive(t testing.TB, dir string, after checkpoint.Checkpoint, records iter.Seq2[events.Record, error]) events.ArchiveWritten {
	t.Helper()
	var file bytes.Buffer
	end, err := codec.Encode(&file, after, records)
	testbed.Must(t, err)
	written := codec.Describe(after, end)
	testbed.Must(t, os.MkdirAll(dir, 0o700))
	testbed.Must(t, os.WriteFile(filepath.Join(dir, written.File), file.Bytes(), 0o600))
	return written
}
