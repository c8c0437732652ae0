package spool

import (
	"errors"
	"os"
)

// A segment holds [start, end) of a spool, in a file without a name or else in memory.
type segment struct {
	file       *os.File
	memory     []byte
	start, end Position
}

func newFileSegment(dir string, start Position) (*segment, error) {
	file, err := os.CreateTemp(dir, "output")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &segment{file: file, start: start, end: start}, nil
}

func (s *segment) size() Position { return s.end - s.start }

func (s *segment) append(record []byte) error {
	if s.file == nil {
		s.memory = append(s.memory, record...)
	} else if _, err := s.file.WriteAt(record, int64(s.size())); err != nil {
		return err
	}
	s.end += Position(len(record))
	return nil
}

func (s *segment) read(records []byte, from Position) (err error) {
	if s.file == nil {
		copy(records, s.memory[from-s.start:])
	} else {
		_, err = s.file.ReadAt(records, int64(from-s.start))
	}
	return err
}

func (s *segment) close() {
	if s.file != nil {
		s.file.Close()
	}
}
