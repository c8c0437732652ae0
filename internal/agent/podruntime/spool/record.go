package spool

import (
	"encoding/binary"
	"time"

	"github.com/cellactor/cellactor/internal/api/output"
)

// A header precedes the bytes of each read on disk.
type header struct {
	Run    int32
	Length int32
	Offset int64
	Nanos  int64
	Stderr bool
}

var headerBytes = binary.Size(header{})

// coalesce makes one chunk of as many of the leading records as belong together
// and fit, and says how many bytes they took. The last record may be cut short.
func coalesce(records []byte) (chunk output.Chunk, used int) {
	for len(chunk.Marks) < output.MaxChunkMarks {
		var h header
		if _, err := binary.Decode(records[used:], binary.LittleEndian, &h); err != nil {
			break
		}
		if used == 0 {
			chunk.Run.Number, chunk.Offset = int(h.Run), h.Offset
		}
		end := used + headerBytes + int(h.Length)
		follows := int(h.Run) == chunk.Run.Number && h.Offset == chunk.Offset+int64(len(chunk.Data))
		if !follows || end > len(records) || len(chunk.Data)+int(h.Length) > output.MaxChunkBytes {
			break
		}
		chunk.Marks = append(chunk.Marks, output.Mark{Index: len(chunk.Data), Time: time.Unix(0, h.Nanos).UTC(), Stderr: h.Stderr})
		chunk.Data = append(chunk.Data, records[used+headerBytes:end]...)
		used = end
	}
	return chunk, used
}
