package codec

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

// An archive is an export in Zstandard frames, so zstdcat reads it. Before each frame comes an index,
// in a frame that zstd skips. The indexes let a reader find one entity without decompressing the rest.

const (
	// frameBytes is the size of the lines at which a frame is closed.
	frameBytes = 1 << 20
	// maxFrameBytes allows for the largest commit on top.
	maxFrameBytes = 4 * frameBytes
	// indexMagic is one of the magic numbers that Zstandard reserves for skippable frames.
	indexMagic  = 0x184D2A5C
	indexFormat = 1
)

var errDamaged = errors.New("it is damaged, or is not an archive")

// An indexHead is followed by the sorted hashes of the frame's entities.
type indexHead struct {
	Magic uint32
	// Length is the length of the rest of the index.
	Length uint32
	Format uint32
	// Size is the size of the compressed frame.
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
	w.lines = AppendLine(w.lines, record)
	w.hashes = append(w.hashes, hashOf(record.Key))
	w.through = record.Seq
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
	head := indexHead{
		Magic: indexMagic, Length: uint32(restOfHead + 4*len(hashes)), Format: indexFormat, Size: uint32(len(frame)), Through: w.through,
	}
	w.lines, w.hashes = w.lines[:0], nil
	if err := errors.Join(binary.Write(w.out, binary.LittleEndian, head), binary.Write(w.out, binary.LittleEndian, hashes)); err != nil {
		return err
	}
	_, err := w.out.Write(frame)
	return err
}

// Read visits the records after a sequence that the key covers, and gives the
// sequence at which the archive ends.
func Read(file io.ReadSeeker, key events.Key, after uint64, visit func(events.Record) error) (through uint64, err error) {
	frames, err := NewReader(file, key)
	if err != nil {
		return 0, err
	}
	defer frames.Close()
	for {
		end, err := frames.Next(after, visit)
		if errors.Is(err, io.EOF) {
			return through, nil
		}
		if err != nil {
			return through, err
		}
		through = end
	}
}

// A Reader reads the records that a key covers.
type Reader struct {
	file    io.ReadSeeker
	key     events.Key
	decoder *zstd.Decoder
	lines   []byte
	// Opened counts the frames that could not be passed over.
	Opened int
}

// NewReader reads from where the file is, which must be the start of a frame.
func NewReader(file io.ReadSeeker, key events.Key) (*Reader, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrameBytes))
	return &Reader{file: file, key: key, decoder: decoder}, err
}

// Close frees the decoder.
func (r *Reader) Close() { r.decoder.Close() }

// Next visits one frame's records after a sequence, and gives the sequence at which the frame ends.
// After the last frame it gives io.EOF.
func (r *Reader) Next(after uint64, visit func(events.Record) error) (through uint64, err error) {
	head, hashes, err := readIndex(r.file)
	if err != nil {
		return 0, err
	}
	oneEntity := r.key.Kind != "" && r.key.Name != "" && r.key.Kind.Namespaced() == (r.key.Namespace != "")
	if _, has := slices.BinarySearch(hashes, hashOf(r.key)); head.Through <= after || oneEntity && !has {
		_, err = r.file.Seek(int64(head.Size), io.SeekCurrent)
		return head.Through, err
	}
	r.Opened++
	if r.lines, err = inflate(r.file, head, r.decoder, r.lines[:0]); err != nil {
		return 0, err
	}
	return head.Through, visitLines(r.lines, head, hashes, func(record events.Record) error {
		if record.Seq <= after || !r.key.Covers(record.Key) {
			return nil
		}
		return visit(record)
	})
}

func readIndex(file io.Reader) (head indexHead, hashes []uint32, err error) {
	err = binary.Read(file, binary.LittleEndian, &head)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return head, nil, errDamaged
	case err != nil:
		return head, nil, err
	case head.Magic != indexMagic || head.Length < restOfHead || max(head.Length, head.Size) > maxFrameBytes:
		return head, nil, errDamaged
	case head.Format != indexFormat:
		return head, nil, fmt.Errorf("it has format %d, and this build reads format %d", head.Format, indexFormat)
	}
	hashes = make([]uint32, (head.Length-restOfHead)/4)
	return head, hashes, cutShortIfEOF(binary.Read(file, binary.LittleEndian, hashes))
}

// cutShortIfEOF keeps the end of a file within a frame from passing for the end of the archive.
func cutShortIfEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errDamaged
	}
	return err
}

func inflate(file io.Reader, head indexHead, decoder *zstd.Decoder, into []byte) (lines []byte, err error) {
	frame := make([]byte, head.Size)
	if _, err = io.ReadFull(file, frame); err != nil {
		return nil, fmt.Errorf("its part that ends with commit %d: %w", head.Through, cutShortIfEOF(err))
	}
	if lines, err = decoder.DecodeAll(frame, into); err != nil {
		return nil, fmt.Errorf("its part that ends with commit %d is damaged: %w", head.Through, err)
	}
	return lines, nil
}

// visitLines also checks the index against the lines, since a false index would hide an entity.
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
