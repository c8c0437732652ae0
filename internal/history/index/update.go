package index

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

// batchCommits bounds the memory of an update. Most pods begin and end within one batch, and so are written once.
var batchCommits = 16_384

// Update reads the commits that the index lacks. What it has written stays if it fails. It ends where room gives an error.
func (x *Index) Update(ctx context.Context, history archive.Joined, room func() error) error {
	head, err := x.Head()
	if err != nil {
		return err
	}
	// The history is read ahead, on another goroutine. An absence is thus heard of before the commits that follow it.
	absences := make(chan Absence, maxAbsences)
	history.Absent = func(entry archive.Entry, err error) error {
		select {
		case absences <- Absence{entry.ArchiveWritten, entry.WrittenAt}:
			return nil
		default:
			return err
		}
	}
	var b *batch
	defer func() { b.abandon() }()
	return guard(func() error {
		for commit, err := range audit.Commits(ctx, history, client.LogOptions{After: head.Through}) {
			if err == nil && b == nil {
				b, err = x.begin(room)
			}
			if err != nil {
				return err
			}
			b.add(commit)
			if b.count < batchCommits {
				continue
			}
			if err := b.write(absences); err != nil {
				return err
			}
			b = nil
		}
		if b == nil {
			return nil
		}
		return b.write(absences)
	})
}

const maxAbsences = 4096

// A batch is the commits of one transaction.
type batch struct {
	tx     *bbolt.Tx
	head   Head
	ledger *ledger.Ledger
	count  int
	// changed has the commits of each entry, and posted the terms that the file has for it.
	changed map[*ledger.Entry][]uint64
	posted  map[*ledger.Entry][]term
	blocks  map[uint64]ledger.Span
	// err is the first failure to load an entry.
	err error
}

func (x *Index) begin(room func() error) (*batch, error) {
	if err := room(); err != nil {
		return nil, err
	}
	tx, err := x.db.Begin(true)
	if err != nil {
		return nil, err
	}
	b := &batch{
		tx: tx, ledger: ledger.New(),
		changed: map[*ledger.Entry][]uint64{}, posted: map[*ledger.Entry][]term{}, blocks: map[uint64]ledger.Span{},
	}
	b.head, err = readHead(tx)
	b.ledger.PricesSet, b.ledger.Load = b.head.PricesSet, b.loader()
	return b, err
}

// loader loads each entry once, so an entry that has closed in this batch stays closed.
func (b *batch) loader() func(events.Key) *ledger.Entry {
	asked := map[events.Key]bool{}
	return func(key events.Key) *ledger.Entry {
		if asked[key] {
			return nil
		}
		asked[key] = true
		id := b.tx.Bucket(current).Get([]byte(key.Subject()))
		if id == nil {
			return nil
		}
		entry := new(ledger.Entry)
		if err := decode(b.tx.Bucket(entries).Get(id), entry); err != nil {
			b.err = cmp.Or(b.err, err)
			return nil
		}
		b.posted[entry] = termsOf(entry)
		return entry
	}
}

func (b *batch) abandon() {
	if b != nil {
		_ = b.tx.Rollback() // It fails only if the transaction is over.
	}
}

func (b *batch) add(commit *audit.Commit) {
	b.count++
	b.head.Through = commit.Record.Seq
	if flaw := commit.Flaw(); flaw != nil {
		b.head.Flaw = cmp.Or(b.head.Flaw, flaw.Error())
		return
	}
	b.head.Seq, b.head.ID = commit.Seq, commit.ID
	if entry := b.ledger.Apply(commit.Commit); entry != nil {
		b.changed[entry] = append(b.changed[entry], commit.Seq)
	}
	block, at := commit.Seq/blockCommits, commit.Time.UnixMilli()
	times, known := b.blocks[block]
	if !known {
		times = ledger.Span{From: at, To: at}
		if stored := b.tx.Bucket(blocks).Get(keyOf(block)); stored != nil {
			b.err = cmp.Or(b.err, decode(stored, &times))
		}
	}
	b.blocks[block] = ledger.Span{From: min(times.From, at), To: max(times.To, at)}
}

// appendedFill leaves little room in the pages of a bucket that grows at its end.
const appendedFill = 0.9

func (b *batch) write(absences <-chan Absence) error {
	for len(absences) > 0 {
		if absence := <-absences; !slices.ContainsFunc(b.head.Absent, func(a Absence) bool { return a.File == absence.File }) {
			b.head.Absent = append(b.head.Absent, absence)
		}
	}
	b.head.PricesSet = b.ledger.PricesSet
	for _, name := range [][]byte{entries, sequences, postings} {
		b.tx.Bucket(name).FillPercent = appendedFill
	}
	err := errors.Join(b.err, put(b.tx.Bucket(headBucket), headKey, b.head), b.writeEntries())
	for block, times := range b.blocks {
		err = errors.Join(err, put(b.tx.Bucket(blocks), keyOf(block), times))
	}
	if err == nil {
		err = b.tx.Commit()
	}
	if err != nil {
		return fmt.Errorf("write the index: %w", err)
	}
	return nil
}

func (b *batch) writeEntries() (err error) {
	var added [][]byte
	// In this order, a name's later life replaces the earlier in the bucket current.
	for _, entry := range slices.SortedFunc(maps.Keys(b.changed), func(a, b *ledger.Entry) int { return cmp.Compare(a.First, b.First) }) {
		terms := termsOf(entry)
		for _, t := range terms {
			if !slices.Contains(b.posted[entry], t) {
				added = append(added, keyOf(uint64(t), entry.First))
			}
		}
		for _, t := range b.posted[entry] {
			if !slices.Contains(terms, t) {
				err = cmp.Or(err, b.tx.Bucket(postings).Delete(keyOf(uint64(t), entry.First)))
			}
		}
		err = cmp.Or(err, b.writeEntry(entry))
	}
	slices.SortFunc(added, bytes.Compare) // The library inserts quickly only in order.
	for _, key := range added {
		err = cmp.Or(err, b.tx.Bucket(postings).Put(key, nil))
	}
	return err
}

func (b *batch) writeEntry(entry *ledger.Entry) error {
	id, subject, commits := keyOf(entry.First), []byte(entry.Key.Subject()), b.changed[entry]
	var steps []byte
	for i := 1; i < len(commits); i++ {
		steps = binary.AppendUvarint(steps, commits[i]-commits[i-1])
	}
	err := cmp.Or(put(b.tx.Bucket(entries), id, entry), b.tx.Bucket(sequences).Put(keyOf(entry.First, commits[0]), steps))
	if entry.Closed {
		return cmp.Or(err, b.tx.Bucket(current).Delete(subject))
	}
	return cmp.Or(err, b.tx.Bucket(current).Put(subject, id))
}
