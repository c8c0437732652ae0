package index

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

// A reader sees the index as it was at one moment.
type reader struct {
	tx   *bbolt.Tx
	head Head
}

func (x *Index) view(read func(reader) error) error {
	return guard(func() error {
		return x.db.View(func(tx *bbolt.Tx) error {
			head, err := readHead(tx)
			if err != nil {
				return err
			}
			return read(reader{tx, head})
		})
	})
}

func (r reader) entry(id uint64) (*ledger.Entry, error) {
	entry := new(ledger.Entry)
	return entry, decode(r.tx.Bucket(entries).Get(keyOf(id)), entry)
}

func (r reader) anyOf(terms ...term) clause { return anyOf(r.tx.Bucket(postings), terms...) }

// A stretch has the sequences from one through another.
type stretch struct{ from, through uint64 }

// stretchOf gives a stretch that has every commit within a scope's bounds, even if the clock has gone back.
// Whatever existed within the bounds began before the stretch's end, and ended after its start.
func (r reader) stretchOf(scope ledger.Scope) (stretch, error) {
	s := stretch{from: r.head.Through + 1}
	err := r.tx.Bucket(blocks).ForEach(func(key, stored []byte) error {
		var times ledger.Span
		err := decode(stored, &times)
		if first := lastOf(key) * blockCommits; times.To >= scope.Window.From {
			s.from = min(s.from, first)
		}
		if last := (lastOf(key)+1)*blockCommits - 1; times.From <= scope.Window.To {
			s.through = last
		}
		return err
	})
	s.from, s.through = max(s.from, scope.SinceSeq, 1), min(s.through, r.head.Through)
	if scope.UntilSeq > 0 {
		s.through = min(s.through, scope.UntilSeq)
	}
	return s, err
}

// A place is where a page begins: at an ID and, if the page before ended within that entry, at one of its commits.
type place struct{ id, seq uint64 }

func (p place) String() string { return fmt.Sprintf("%d.%d", p.id, p.seq) }

func (r reader) placeOf(scope ledger.Scope) (p place, _ error) {
	if scope.Continue == "" {
		return place{id: 1}, nil
	}
	_, _ = fmt.Sscanf(scope.Continue, "%d.%d", &p.id, &p.seq) // What does not scan does not print the same.
	if p.String() != scope.Continue || p.id == 0 || p.id > r.head.Through+1 {
		return p, commands.RefuseField("continue", "is not the continue of a page")
	}
	return p, nil
}

// maxVisits bounds the entries that are read for one page, so that each is answered soon.
var maxVisits = 20_000

// search visits, in order, the entries that the clauses admit and that may be in the scope. visit reports whether its page is full.
func (r reader) search(
	scope ledger.Scope, clauses []clause, visit func(*ledger.Entry) (full bool, err error),
) (page commands.HistoryPage, _ error) {
	start, err := r.placeOf(scope)
	if err != nil {
		return page, err
	}
	within, err := r.stretchOf(scope)
	if err != nil {
		return page, err
	}
	page.Incomplete = r.lacks(scope)
	block := within.from / blockCommits
	earlier := r.anyOf(carriedInto(block)...)
	lasted := func(from uint64) uint64 {
		if from >= block*blockCommits {
			return from
		}
		return min(earlier(from), block*blockCommits)
	}
	clauses = slices.Concat(clauses, clausesOf(r.tx.Bucket(postings), scope), []clause{lasted})
	for id, visits := agree(clauses, start.id), 1; id <= within.through; id, visits = agree(clauses, id+1), visits+1 {
		entry, err := r.entry(id)
		if err != nil {
			return page, err
		}
		full, err := visit(entry)
		if full || err != nil || visits == maxVisits {
			page.Continue = place{id: id + 1}.String()
			return page, err
		}
	}
	return page, nil
}

// lacks says what could not be read. An archive took only what had ended when it was written, so later bounds do without it.
func (r reader) lacks(scope ledger.Scope) string {
	for _, absent := range r.head.Absent {
		if scope.SinceSeq <= absent.Through && scope.Window.From <= absent.WrittenAt.UnixMilli() {
			return fmt.Sprintf("commits %d to %d are in the archive %s, which the controller does not have",
				absent.From, absent.Through, absent.File)
		}
	}
	return r.head.Flaw
}

// appendCommits appends the sequences of an entry's commits from a place on, until it has passed through. If the
// page fills first, it gives the sequence at which the next is to begin.
func (r reader) appendCommits(page *commands.SequencePage, from place) (next uint64, _ error) {
	cursor, prefix := r.tx.Bucket(sequences).Cursor(), keyOf(from.id)
	for key, steps := cursor.Seek(keyOf(from.id, from.seq)); bytes.HasPrefix(key, prefix); key, steps = cursor.Next() {
		seq := lastOf(key)
		switch {
		case seq > page.Through:
			return 0, nil
		case len(page.Sequences) >= pageSequences:
			return seq, nil
		}
		page.Sequences = append(page.Sequences, seq)
		for len(steps) > 0 {
			step, size := binary.Uvarint(steps)
			if size <= 0 {
				return 0, ErrDamaged
			}
			seq, steps = seq+step, steps[size:]
			page.Sequences = append(page.Sequences, seq)
		}
	}
	return 0, nil
}
