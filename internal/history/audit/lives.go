package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"io"
	"os"

	"github.com/cellactor/cellactor/events"
)

// A life is a stretch of one entity's commits that ends where its history closes. A name that is used
// again, or a late commit about a terminated cell, starts another life.
type life struct {
	// Subject is a hash of the key. Pod is a hash of the key and the created pod's UID, or 0.
	Subject, Pod uint64
	// First is the sequence of the first commit. Prev and Version come from that commit.
	First, Prev, Version uint64
	Last, LastVersion    uint64
	// Tombstone is 1 if it ends with a tombstone, after which the subject may have been emptied.
	Tombstone uint64
	// Purged is the life's first commit that the stream no longer has, and Held is the first that it has. Each is 0 if there is none.
	Purged, Held uint64
}

var seed = maphash.MakeSeed()

func newLife(first events.Commit) *life {
	return &life{Subject: maphash.Comparable(seed, first.Key()), First: first.Seq, Prev: first.Prev, Version: first.Version}
}

func (l *life) extend(commit *Commit) {
	l.Last, l.LastVersion = commit.Seq, commit.Version
	if commit.Purged {
		l.Purged = cmp.Or(l.Purged, commit.Seq)
	} else {
		l.Held = cmp.Or(l.Held, commit.Seq)
	}
	for _, event := range commit.Events {
		l.Tombstone = 0
		switch event.(type) {
		case events.Archived:
			l.Tombstone = 1
		case events.PodCreated:
			l.Pod = l.Subject ^ maphash.String(seed, commit.UID)
		}
	}
}

const lifeBytes = 80

// livesInMemory bounds both what waits to be written and what one pass compares.
var livesInMemory uint64 = 1 << 15

// lives keeps the ended lives in the order of their ending, on disk once they are many.
type lives struct {
	file   *os.File
	recent []byte
	count  uint64
	// cutShort says that the history was not read to its end, so a tombstone may have been missed.
	cutShort bool
}

func (s *lives) add(l *life) (err error) {
	s.recent, _ = binary.Append(s.recent, binary.LittleEndian, l) // Its size is fixed.
	s.count++
	if s.count%livesInMemory != 0 {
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
	s.recent = s.recent[:0]
	if err != nil {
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
	note := func(seq uint64, problem string) {
		if seq > 0 && problem != "" && (first == nil || seq < first.Seq) {
			first = &Fault{Seq: seq, Problem: problem}
		}
	}
	for passes, pass := s.count/livesInMemory+1, uint64(0); pass < passes; pass++ {
		pasts, created := map[uint64]past{}, map[uint64]uint64{}
		err := s.each(func(subject uint64) bool { return subject%passes == pass }, func(l life) {
			p := pasts[l.Subject]
			note(l.First, p.follow(l, created[l.Pod]))
			pasts[l.Subject] = p
			if l.Pod != 0 {
				created[l.Pod] = l.First
			}
		})
		if err != nil {
			return fmt.Errorf("read a temporary file: %w", err)
		}
		for _, p := range pasts {
			if !s.cutShort {
				note(p.purged, "is missing from the stream, and no tombstone stands in for it; an archive still has it")
			}
		}
	}
	if first == nil {
		return nil
	}
	return first
}

// A past is what an entity's earlier lives require of its next life.
type past struct {
	last, lastVersion uint64
	tombstone, held   bool
	// emptied is the first sequence after the subject was last emptied. UIDs from before it may be used again.
	emptied uint64
	// purged is the first commit that the stream lacks, and that no tombstone stands in for.
	purged uint64
}

// follow adds the entity's next life, and says what is wrong with it. createdAt is the commit that created its UID before, or 0.
func (p *past) follow(l life, createdAt uint64) (problem string) {
	if p.tombstone && l.Prev == 0 {
		p.last, p.lastVersion, p.emptied = 0, 0, l.First
	}
	if l.Prev != p.last || l.Version != p.lastVersion+1 {
		problem = wrongPlace(l.Prev, l.Version, p.last, p.lastVersion)
	} else if createdAt > 0 && createdAt >= p.emptied {
		problem = fmt.Sprintf("breaks an invariant with PodCreated: commit %d has created that UID before", createdAt)
	}
	p.last, p.lastVersion = l.Last, l.LastVersion
	p.tombstone = l.Tombstone == 1
	p.held = p.held || l.Held > 0
	p.purged = cmp.Or(p.purged, l.Purged)
	// A tombstone excuses the purged commits. If it is purged too, every commit before it must be.
	if p.tombstone && (l.Held > 0 || !p.held) {
		p.purged, p.held = 0, false
	}
	return problem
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
