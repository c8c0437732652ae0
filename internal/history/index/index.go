// Package index keeps the ledger's entries in a file, so that a question about one day or one label reads only what it needs.
//
// It is a cache. A file that is missing, damaged or from another build is made again from the log.
package index

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"github.com/go-json-experiment/json"
	"go.etcd.io/bbolt"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/system/program"
)

// An entry's ID is the sequence of its first commit.
var (
	// headBucket has the Head, under headKey.
	headBucket, headKey = []byte("head"), []byte("head")
	// entries maps an ID to the entry, and current an object's subject to the ID of its open entry.
	entries, current = []byte("entries"), []byte("current")
	// sequences maps an ID and a sequence to the entry's commits from that one on, as far as one batch had them.
	sequences = []byte("sequences")
	// postings has only keys: a term, and the ID of an entry that has the term.
	postings = []byte("postings")
	// blocks maps the number of a block to the earliest and the latest time of its commits.
	blocks = []byte("blocks")
)

// blockCommits is the size of a block, which is how exactly the index turns a time into a place in the log.
var blockCommits uint64 = 2048

// ErrDamaged says that the file has to be made again.
var ErrDamaged = errors.New("the index is damaged")

// A Head says how far the index has read.
type Head struct {
	// Build is the version of the program, since another may fold the log differently.
	Build string
	// Seq and ID belong to the last commit that could be read. Through is the last of any.
	Seq, Through uint64
	ID           string
	// Flaw says what is wrong with the first commit that could not be read.
	Flaw string
	// Absent has the archives that could not be found.
	Absent    []Absence
	PricesSet bool
}

// An Absence is an archive whose commits are lacking.
type Absence struct {
	events.ArchiveWritten
	WrittenAt time.Time
}

// An Index takes any number of questions at once, beside one Update.
type Index struct{ db *bbolt.DB }

// Open opens a file, or makes an empty index in its place.
func Open(path string) (*Index, error) {
	x, err := open(path)
	if err == nil {
		return x, nil
	}
	return Create(path)
}

// Create makes an empty index, in place of any file.
func Create(path string) (*Index, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return open(path)
}

func open(path string) (x *Index, err error) {
	x = &Index{}
	err = guard(func() (err error) {
		if x.db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType}); err != nil {
			return err
		}
		return x.db.Update(prepare)
	})
	if err != nil && x.db != nil {
		x.Close()
	}
	return x, err
}

func prepare(tx *bbolt.Tx) error {
	if tx.Bucket(headBucket) != nil {
		head, err := readHead(tx)
		if err == nil && head.Build != program.Version() {
			err = fmt.Errorf("the index is from the build %s", head.Build)
		}
		return err
	}
	for _, name := range [][]byte{headBucket, entries, current, sequences, postings, blocks} {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return put(tx.Bucket(headBucket), headKey, Head{Build: program.Version()})
}

// Close waits for the questions that are under way.
func (x *Index) Close() { _ = x.db.Close() } // Nothing is lost with a cache.

// Head reads the head.
func (x *Index) Head() (head Head, err error) {
	err = x.view(func(r reader) error {
		head = r.head
		return nil
	})
	return head, err
}

func readHead(tx *bbolt.Tx) (head Head, err error) {
	return head, decode(tx.Bucket(headBucket).Get(headKey), &head)
}

// guard turns a crash into ErrDamaged. The library trusts its file, which it maps into memory.
func guard(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if crash := recover(); crash != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, crash)
		}
	}()
	return work()
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// put stores a value as JSON with a checksum, since the library has none for values.
func put[T any](bucket *bbolt.Bucket, key []byte, value T) error {
	data, err := json.Marshal(value, json.OmitZeroStructFields(true))
	if err != nil {
		return err
	}
	return bucket.Put(key, binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli)))
}

func decode[T any](stored []byte, into *T) error {
	end := len(stored) - crc32.Size
	if end < 0 || crc32.Checksum(stored[:end], castagnoli) != binary.BigEndian.Uint32(stored[end:]) {
		return ErrDamaged
	}
	return json.Unmarshal(stored[:end], into)
}

// keyOf gives a key that sorts as its numbers do.
func keyOf(numbers ...uint64) []byte {
	key := make([]byte, 0, 8*len(numbers))
	for _, number := range numbers {
		key = binary.BigEndian.AppendUint64(key, number)
	}
	return key
}

// lastOf gives a key's last number.
func lastOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }
