// Package snapshot is the file that spares a start the closed part of the log. It holds the
// stored commits of the other entities, so a start still folds nothing but stored bytes.
//
// It is a cache. One that is missing, damaged or of another format is not used.
package snapshot

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/system/durable"
)

// A file is the magic, the records, an empty one, the cover as JSON, the cover's
// length, and the CRC-32C of all that. A record is a sequence, a subject and a commit.
const (
	magic       = "cellactor snapshot 1\n"
	trailerSize = 8
	bufferSize  = 1 << 20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("it is damaged, or of another format")
)

// Write replaces a file, whole or not at all. Fill adds the records, and gives the cover that says what they are.
func Write[Cover any](path string, fill func(add func(events.Record) error) (Cover, error)) (err error) {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	sum := crc32.New(castagnoli)
	out := bufio.NewWriterSize(io.MultiWriter(file, sum), bufferSize)
	// A failed write fails all later ones, and the flush.
	_, _ = out.WriteString(magic)
	cover, err := fill(func(record events.Record) error {
		frame := binary.AppendUvarint(out.AvailableBuffer(), record.Seq)
		_, err := out.Write(appendField(appendField(frame, []byte(record.Key.Subject())), record.Data))
		return err
	})
	if err != nil {
		return err
	}
	text, err := json.Marshal(cover)
	if err != nil {
		return err
	}
	_, _ = out.Write(binary.BigEndian.AppendUint32(append([]byte{0}, text...), uint32(len(text))))
	if err := out.Flush(); err != nil {
		return err
	}
	if _, err := file.Write(sum.Sum(nil)); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return durable.Rename(file.Name(), path)
}

func appendField(to, field []byte) []byte {
	return append(binary.AppendUvarint(to, uint64(len(field))), field...)
}

// A File has been found whole.
type File[Cover any] struct {
	Cover Cover
	file  *os.File
	size  int64
}

// Open reads all of a file once, so that nothing is folded from one that turns out to be damaged.
func Open[Cover any](path string) (*File[Cover], error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File[Cover]{file: file}
	if err := f.check(); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func (f *File[Cover]) check() (err error) {
	if f.size, err = f.file.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	start, trailer, sum := make([]byte, len(magic)), make([]byte, trailerSize), crc32.New(castagnoli)
	_, startErr := f.file.ReadAt(start, 0)
	_, trailerErr := f.file.ReadAt(trailer, f.size-trailerSize)
	if startErr != nil || trailerErr != nil || string(start) != magic {
		return errDamaged
	}
	if _, err := io.CopyBuffer(sum, io.NewSectionReader(f.file, 0, f.size-crc32.Size), make([]byte, bufferSize)); err != nil {
		return err
	}
	if sum.Sum32() != binary.BigEndian.Uint32(trailer[4:]) {
		return errDamaged
	}
	length := int64(binary.BigEndian.Uint32(trailer))
	return json.NewDecoder(io.NewSectionReader(f.file, f.size-trailerSize-length, length)).Decode(&f.Cover)
}

// Each visits the records, in the order in which they were added.
func (f *File[Cover]) Each(visit func(events.Record) error) error {
	in := bufio.NewReaderSize(io.NewSectionReader(f.file, int64(len(magic)), f.size), bufferSize)
	for {
		seq, err := binary.ReadUvarint(in)
		if seq == 0 || err != nil {
			return err
		}
		subject, subjectErr := f.readField(in)
		data, dataErr := f.readField(in)
		key, keyErr := events.ParseSubject(string(subject))
		if err := errors.Join(subjectErr, dataErr, keyErr); err != nil {
			return fmt.Errorf("%s: %w", f.file.Name(), err)
		}
		if err := visit(events.Record{Key: key, Seq: seq, Data: data}); err != nil {
			return err
		}
	}
}

func (f *File[Cover]) readField(in *bufio.Reader) ([]byte, error) {
	length, err := binary.ReadUvarint(in)
	if err != nil || length > uint64(f.size) {
		return nil, errDamaged
	}
	field := make([]byte, length)
	_, err = io.ReadFull(in, field)
	return field, err
}

// Close closes the file.
func (f *File[Cover]) Close() error { return f.file.Close() }
