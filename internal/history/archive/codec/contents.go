package codec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/cellactor/cellactor/events"
)

// Contents say where in an archive each frame lies, so that a commit is found by its sequence.
type Contents struct {
	Size   int64
	frames []frame
}

type frame struct {
	through uint64
	offset  int64
}

// ReadContents reads the index of each frame.
func ReadContents(file io.ReadSeeker) (c Contents, _ error) {
	for {
		head, _, err := readIndex(file)
		if errors.Is(err, io.EOF) {
			return c, nil
		}
		if err != nil {
			return c, err
		}
		c.frames = append(c.frames, frame{head.Through, c.Size})
		if c.Size, err = file.Seek(int64(head.Size), io.SeekCurrent); err != nil {
			return c, err
		}
	}
}

// OffsetOf gives the start of the frame that has a commit, and the end of the file for a commit that comes later.
func (c Contents) OffsetOf(seq uint64) int64 {
	at, _ := slices.BinarySearchFunc(c.frames, seq, func(f frame, seq uint64) int { return cmp.Compare(f.through, seq) })
	if at == len(c.frames) {
		return c.Size
	}
	return c.frames[at].offset
}

// Pick visits the records at some rising sequences, for as long as visit reports true.
func (c Contents) Pick(file io.ReadSeeker, sequences []uint64, visit func(events.Record) bool) error {
	r, err := NewReader(file, events.Key{})
	if err != nil {
		return err
	}
	defer r.Close()
	var (
		through uint64
		rest    []byte
	)
	for _, seq := range sequences {
		if seq > through {
			if through, err = r.open(c.OffsetOf(seq)); err != nil {
				return err
			}
			rest = r.lines
		}
		var line []byte
		for start := []byte(seqPrefix + strconv.FormatUint(seq, 10) + ","); !bytes.HasPrefix(line, start); {
			if len(rest) == 0 {
				return fmt.Errorf("it lacks commit %d", seq)
			}
			line, rest, _ = bytes.Cut(rest, []byte("\n"))
		}
		record, err := ParseLine(line)
		if err != nil || !visit(record) {
			return err
		}
	}
	return nil
}

// open reads the lines of the frame at an offset.
func (r *Reader) open(offset int64) (through uint64, err error) {
	if _, err := r.file.Seek(offset, io.SeekStart); err != nil {
		return 0, err
	}
	head, _, err := readIndex(r.file)
	if err == nil {
		r.lines, err = inflate(r.file, head, r.decoder, r.lines[:0])
	}
	return head.Through, cutShortIfEOF(err)
}
