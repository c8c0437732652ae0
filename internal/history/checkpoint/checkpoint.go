// Package checkpoint is the digest by which a history is known to be unchanged.
package checkpoint

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/cellactor/cellactor/events"
)

// A Checkpoint stands for all history up to a sequence. Its zero value is that of an
// empty log.
type Checkpoint struct {
	Seq    uint64
	Digest [sha256.Size]byte
}

// Next gives the checkpoint after one more record. Each digest covers the previous digest, so a
// checkpoint can be extended without the records before it.
func (c Checkpoint) Next(record events.Record) Checkpoint {
	var link [2*sha256.Size + 8]byte
	stored := sha256.Sum256(record.Data)
	message := binary.BigEndian.AppendUint64(append(link[:0], c.Digest[:]...), record.Seq)
	return Checkpoint{Seq: record.Seq, Digest: sha256.Sum256(append(message, stored[:]...))}
}

// Hex gives the digest alone.
func (c Checkpoint) Hex() string { return hex.EncodeToString(c.Digest[:]) }

// String gives SEQ:DIGEST.
func (c Checkpoint) String() string { return strconv.FormatUint(c.Seq, 10) + ":" + c.Hex() }

// Parse undoes String.
func Parse(text string) (c Checkpoint, err error) {
	number, digits, _ := strings.Cut(strings.TrimSpace(text), ":")
	digest, digestErr := hex.DecodeString(digits)
	c.Seq, err = strconv.ParseUint(number, 10, 64)
	copy(c.Digest[:], digest)
	if err != nil || digestErr != nil || len(digest) != sha256.Size {
		return Checkpoint{}, fmt.Errorf("%q is not a checkpoint, which is a sequence, a colon and %d hexadecimal digits", text, 2*sha256.Size)
	}
	return c, nil
}

// EndOf gives the checkpoint at which an archive ends. The zero archive ends before the log's start.
func EndOf(archive events.ArchiveWritten) (Checkpoint, error) {
	if archive.Through == 0 {
		return Checkpoint{}, nil
	}
	return Parse(strconv.FormatUint(archive.Through, 10) + ":" + archive.Digest)
}
