// Package journal has the format in which a cell keeps what it could not hand over: its pod's output, files and result.
//
// A journal is a series of records. Each is a byte for its kind, four bytes for its length, and a body.
// The first names the claim. A journal is complete once it has a result.
package journal

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

type kind byte

const (
	kindClaim  kind = 'c'
	kindOutput kind = 'o'
	kindFiles  kind = 'f'
	kindResult kind = 'r'
	// kindAbridged is only on a cell's disk.
	kindAbridged kind = 'a'
)

const (
	headerBytes = 5
	// maxBody is above a blob and a pod's largest status.
	maxBody = 8 << 20
)

// A Record is ready to be appended.
type Record []byte

func record(k kind, body []byte) Record {
	return append(binary.BigEndian.AppendUint32([]byte{byte(k)}, uint32(len(body))), body...)
}

func recordOf[T events.Claim | output.Chunk | protocol.Report](k kind, value T) Record {
	body, _ := json.Marshal(value) // Each of these types is sent as JSON all the time.
	return record(k, body)
}

// OfClaim gives a journal's first record.
func OfClaim(claim events.Claim) Record { return recordOf(kindClaim, claim) }

// OfOutput gives the record of a chunk.
func OfOutput(chunk output.Chunk) Record { return recordOf(kindOutput, chunk) }

// OfFiles gives the record of a put or a seal.
func OfFiles(request files.Request) Record { return record(kindFiles, request.Encode()) }

// OfResult gives the record of a report with a final phase.
func OfResult(report protocol.Report) Record { return recordOf(kindResult, report) }

// readHeader gives io.EOF at the end of the last record.
func readHeader(from io.Reader) (k kind, length int64, err error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return 0, 0, err
	}
	k, length = kind(header[0]), int64(binary.BigEndian.Uint32(header[1:]))
	switch {
	case k != kindClaim && k != kindOutput && k != kindFiles && k != kindResult && k != kindAbridged:
		return 0, 0, fmt.Errorf("%w: a record is of the unknown kind %q", ErrDamaged, k)
	case length > maxBody:
		return 0, 0, fmt.Errorf("%w: a record has %d bytes, and the limit is %d", ErrDamaged, length, maxBody)
	}
	return k, length, nil
}

// Contents say what a journal has.
type Contents struct {
	Claim events.Claim
	// Size leaves out a last record that was cut short.
	Size     int64
	Complete bool
}

// Scan reads little more than the records' headers.
func Scan(file *io.SectionReader) (c Contents) {
	for {
		k, length, err := readHeader(io.NewSectionReader(file, c.Size, headerBytes))
		end := c.Size + headerBytes + length
		if err != nil || end > file.Size() {
			return c
		}
		if k == kindClaim && json.NewDecoder(io.NewSectionReader(file, c.Size+headerBytes, length)).Decode(&c.Claim) != nil {
			return c
		}
		c.Size, c.Complete = end, c.Complete || k == kindResult
	}
}
