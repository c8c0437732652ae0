package archive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/cellactor/cellactor/events"
)

// An archive is an export in Zstandard frames, so zstdcat reads it. Before each comes
// an index in a frame that zstd skips, by which one entity is found without the rest.

const (
	// frameBytes is the size of the lines at which a frame is closed.
	frameBytes = 1 << 20
	// maxFrameBytes allows for the largest commit on top.
	maxFrameBytes = 4 * frameBytes
	// indexMagic is among those that Zstandard leaves to applications.
	indexMagic  = 0x184D2A5C
	indexFormat = 1
)

var errDamaged = errors.New("it is damaged, or is not an archive")

// An indexHead is followed by the sorted hashes of the frame's entities.
type indexHead struct {
	Magic uint32
	// Length is that of the rest of the index.
	Length uint32
	Format uint32
	// Size is that of the compressed frame.
	Size    uint32
	Through uint64
}

const restOfHead = 16

func hashOf(key events.Key) uint32 { return crc32.ChecksumIEEE([]byte(key.Tokens())) }

type frameWriter struct {
	out     io.Writer
	encoder *zstd.Encoder
	lines   []byte
	hashes  []uint32
	through uint64
}

func newFrameWriter(out io.Writer) (*frameWriter, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(frameBytes))
	return &frameWriter{out: out, encoder: encoder}, err
}

func (w *frameWriter) add(record events.Record) error {
	w.lines, w.hashes, w.through = AppendLine(w.lines, record), append(w.hashes, hashOf(record.Key)), record.Seq
	if len(w.lines) < frameBytes {
		return nil
	}
	return w.flush()
}

func (w *frameWriter) flush() error {
	if len(w.lines) == 0 {
		return nil
	}
	slices.Sort(w.hashes)
	frame, hashes := w.encoder.EncodeAll(w.lines, nil), slices.Compact(w.hashes)
	head := indexHead{Magic: indexMagic, Length: uint32(restOfHead + 4*len(hashes)), Format: indexFormat, Size: uint32(len(frame)), Through: w.through}
	w.lines, w.hashes = w.lines[:0], nil
	if err := errors.Join(binary.Write(w.out, binary.LittleEndian, head), binary.Write(w.out, binary.LittleEndian, hashes)); err != nil {
		return err
	}
	_, err := w.out.Write(frame)
	return err
}

// readFrames visits the records after a sequence that the key covers, and gives the
// sequence at which the archive ends.
func readFrames(file io.ReadSeeker, key events.Key, after uint64, visit func(events.Record) error) (through uint64, err error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrameBytes))
	if err != nil {
		return 0, err
	}
	defer decoder.Close()
	oneEntity := key.Kind != "" && key.Name != "" && key.Kind.Namespaced() == (key.Namespace != "")
	var lines []byte
	for {
		head, hashes, err := readIndex(file)
		if errors.Is(err, io.EOF) {
			return through, nil
		}
		if err != nil {
			return through, err
		}
		if _, has := slices.BinarySearch(hashes, hashOf(key)); head.Through <= after || oneEntity && !has {
			_, err = file.Seek(int64(head.Size), io.SeekCurrent)
		} else if lines, err = inflate(file, head, decoder, lines[:0]); err == nil {
			err = visitLines(lines, head, hashes, func(record events.Record) error {
				if record.Seq <= after || !key.Covers(record.Key) {
					return nil
				}
				return visit(record)
			})
		}
		if err != nil {
			return through, err
		}
		through = head.Through
	}
}

func readIndex(file io.Reader) (head indexHead, hashes []uint32, err error) {
	switch err = binary.Read(file, binary.LittleEndian, &head); {
	case errors.Is(err, io.EOF):
		return head, nil, err
	case err != nil || head.Magic != indexMagic || head.Length < restOfHead || max(head.Length, head.Size) > maxFrameBytes:
		return head, nil, errDamaged
	case head.Format != indexFormat:
		return head, nil, fmt.Errorf("it has format %d, and this build reads format %d", head.Format, indexFormat)
	}
	hashes = make([]uint32, (head.Length-restOfHead)/4)
	if binary.Read(file, binary.LittleEndian, hashes) != nil {
		return head, nil, errDamaged
	}
	return head, hashes, nil
}

func inflate(file io.Reader, head indexHead, decoder *zstd.Decoder, into []byte) (lines []byte, err error) {
	frame := make([]byte, head.Size)
	if _, err = io.ReadFull(file, frame); err == nil {
		lines, err = decoder.DecodeAll(frame, into)
	}
	if err != nil {
		return nil, fmt.Errorf("its part that ends with commit %d is damaged: %w", head.Through, err)
	}
	return lines, nil
}

// visitLines holds the index to the lines, since a false one would hide an entity.
func visitLines(lines []byte, head indexHead, hashes []uint32, visit func(events.Record) error) error {
	for line := range bytes.Lines(lines) {
		record, err := ParseLine(bytes.TrimSpace(line))
		if err != nil {
			return fmt.Errorf("a line before commit %d: %w", head.Through, err)
		}
		if _, indexed := slices.BinarySearch(hashes, hashOf(record.Key)); !indexed || record.Seq > head.Through {
			return fmt.Errorf("its index does not have commit %d", record.Seq)
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	return nil
}
