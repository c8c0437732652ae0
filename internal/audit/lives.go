package audit

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"io"
	"os"

	"github.com/cellactor/cellactor/events"
)

// A life is a stretch of one entity's commits that ends where its history closes. A
// name that is used again, or a late word about a terminated cell, starts another.
type life struct {
	// Subject is a hash of the key, and Pod one of the key and the UID created, or 0.
	Subject, Pod uint64
	// First is the sequence of the first commit, and Prev and Version are that commit's.
	First, Prev, Version uint64
	Last, LastVersion    uint64
	// Stub is 1 if it ends with a stub, after which the subject may have been emptied.
	Stub uint64
}

var seed = maphash.MakeSeed()

func newLife(first events.Commit) *life {
	return &life{Subject: maphash.Comparable(seed, first.Key()), First: first.Seq, Prev: first.Prev, Version: first.Version}
}

func (l *life) extend(commit events.Commit) {
	l.Last, l.LastVersion = commit.Seq, commit.Version
	for _, event := range commit.Events {
		switch l.Stub = 0; event.(type) {
		case events.Archived:
			l.Stub = 1
		case events.PodCreated:
			l.Pod = l.Subject ^ maphash.String(seed, commit.UID)
		}
	}
}

const lifeBytes = 64

// livesInMemory bounds both what waits to be written and what one pass compares.
var livesInMemory uint64 = 1 << 15

// lives keeps them in the order in which they ended, on disk once they are many.
type lives struct {
	file   *os.File
	recent []byte
	count  uint64
}

func (s *lives) add(l *life) (err error) {
	s.recent, _ = binary.Append(s.recent, binary.LittleEndian, l) // Its size is fixed.
	if s.count++; s.count%livesInMemory != 0 {
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "cellactor-verify-"); err == nil {
			err = os.Remove(s.file.Name())
		}
	}
	if err == nil {
		_, err = s.file.Write(s.recent)
	}
	if s.recent = s.recent[:0]; err != nil {
		return fmt.Errorf("write a temporary file: %w", err)
	}
	return nil
}

func (s *lives) discard() {
	if s.file != nil {
		s.file.Close()
	}
}

// compare gives the earliest Fault between lives of one entity. Each pass takes a share of the entities.
func (s *lives) compare() error {
	var first *Fault
	for passes, pass := s.count/livesInMemory+1, uint64(0); pass < passes; pass++ {
		last, created := map[uint64]life{}, map[uint64]uint64{}
		// emptied has the sequence from which a subject's UIDs are remembered.
		emptied := map[uint64]uint64{}
		err := s.each(func(subject uint64) bool { return subject%passes == pass }, func(l life) {
			before, problem := last[l.Subject], ""
			if before.Stub == 1 && l.Prev == 0 {
				before, emptied[l.Subject] = life{}, l.First
			}
			if l.Prev != before.Last || l.Version != before.LastVersion+1 {
				problem = wrongPlace(l.Prev, l.Version, before.Last, before.LastVersion)
			} else if at := created[l.Pod]; l.Pod != 0 && at > 0 && at >= emptied[l.Subject] {
				problem = fmt.Sprintf("breaks an invariant with PodCreated: commit %d has created that UID before", at)
			}
			if last[l.Subject], created[l.Pod] = l, l.First; problem != "" && (first == nil || l.First < first.Seq) {
				first = &Fault{Seq: l.First, Problem: problem}
			}
		})
		if err != nil {
			return fmt.Errorf("read a temporary file: %w", err)
		}
	}
	if first == nil {
		return nil
	}
	return first
}

func (s *lives) each(wanted func(subject uint64) bool, visit func(life)) error {
	var all io.Reader = bytes.NewReader(s.recent)
	if s.file != nil {
		all = io.MultiReader(bufio.NewReaderSize(io.NewSectionReader(s.file, 0, 1<<62), 1<<16), all)
	}
	record := make([]byte, lifeBytes)
	for range s.count {
		if _, err := io.ReadFull(all, record); err != nil {
			return err
		}
		if wanted(binary.LittleEndian.Uint64(record)) {
			var l life
			if _, err := binary.Decode(record, binary.LittleEndian, &l); err != nil {
				return err
			}
			visit(l)
		}
	}
	return nil
}
