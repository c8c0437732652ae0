package entity

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/klauspost/compress/zstd"

	"github.com/cellactor/cellactor/events"
)

const (
	// defaultKeepIdle is how many idle entities stay open, so that a late message or a reused name needs no unpacking or load.
	defaultKeepIdle = 1000
	// maxEvictedUIDs keeps an often reused name in memory, since each load of its history would take longer than the last.
	maxEvictedUIDs = 8
)

// Resting is implemented by Rules whose entities stay unchanged for long, in large numbers. A resting
// entity has no actor and is packed, so all of its state must survive JSON.
type Resting[S any] interface {
	// Rest reports whether the entity owes nothing for now.
	Rest(state S) (Rest, bool)
}

// A Rest is what can be known of a resting entity without unpacking it.
type Rest struct {
	// Until is when the entity next owes an effect, and zero for never.
	Until time.Time
	// UID is empty if no object has the name.
	UID string
	// Created is the sequence of the object's creation.
	Created uint64
	Labels  map[string]string
	Phase   string
}

// An Item is an entity in a table, which may be packed.
type Item[S any] struct {
	Key events.Key
	// Open is nil if the entity is packed.
	Open   *Fold[S]
	packed *packed
}

type packed struct {
	rest         Rest
	seq, version uint64
	// data is a packedFold, as compressed JSON.
	data []byte
}

type packedFold[S any] struct {
	State     S
	Time      time.Time
	Receipts  []events.Receipt
	Tombstone *events.Archived
}

// Neither can fail with these options.
var (
	compressor, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	decompressor, _ = zstd.NewReader(nil)
)

// Rest describes a packed entity, and is zero for an open one.
func (i Item[S]) Rest() Rest {
	if i.packed == nil {
		return Rest{}
	}
	return i.packed.rest
}

// Fold unpacks the entity if need be.
func (i Item[S]) Fold() Fold[S] {
	if i.Open != nil {
		return *i.Open
	}
	if i.packed == nil {
		return Fold[S]{Key: i.Key}
	}
	var p packedFold[S]
	text, err := decompressor.DecodeAll(i.packed.data, nil)
	if err == nil {
		err = jsonv2.Unmarshal(text, &p)
	}
	fold := Fold[S]{
		Key: i.Key, State: p.State, Seq: i.packed.seq, Version: i.packed.version, Time: p.Time,
		receipts: p.Receipts, tombstone: p.Tombstone,
	}
	if err != nil {
		fold.Quarantine = fmt.Sprint("its state cannot be unpacked: ", err)
	}
	return fold
}

func (i Item[S]) seq() uint64 {
	switch {
	case i.Open != nil:
		return i.Open.Seq
	case i.packed != nil:
		return i.packed.seq
	}
	return 0
}

func (i Item[S]) version() uint64 {
	switch {
	case i.Open != nil:
		return i.Open.Version
	case i.packed != nil:
		return i.packed.version
	}
	return 0
}

// Limit says how many idle entities stay open, with 0 for the default, and whether closed ones are evicted.
// It must come before the first Put.
func (t *Table[S]) Limit(keepIdle int, evict bool) {
	t.evicts = evict
	if keepIdle > 0 {
		t.keepIdle = keepIdle
	}
}

func (t *Table[S]) rests(fold *Fold[S]) (Rest, bool) {
	rules, canRest := t.rules.(Resting[S])
	if !canRest || fold.Quarantine != "" {
		return Rest{}, false
	}
	return rules.Rest(fold.State)
}

func (t *Table[S]) rest(fold *Fold[S]) Rest {
	rest, _ := t.rests(fold)
	return rest
}

func (t *Table[S]) mayEvict(fold *Fold[S]) bool {
	tombstone, closed := fold.Tombstone(t.rules)
	return t.evicts && closed && (len(tombstone.UIDs) <= maxEvictedUIDs || fold.Archived())
}

// noteIfIdle queues a fold that rests or is closed, and evicts the oldest in the queue or gives it to be packed.
func (t *Table[S]) noteIfIdle(fold *Fold[S]) (toPack *Fold[S]) {
	if _, rests := t.rests(fold); rests || t.mayEvict(fold) {
		t.idle = append(t.idle, fold)
	}
	if len(t.idle) <= t.keepIdle {
		return nil
	}
	oldest := t.idle[0]
	t.idle[0] = nil
	t.idle = t.idle[1:]
	switch {
	case t.open[oldest.Key] != oldest: // It has changed since.
		return nil
	case t.mayEvict(oldest):
		t.delete(oldest.Key)
		return nil
	}
	return oldest
}

// pack compresses without the lock, which every commit of the kind needs.
func (t *Table[S]) pack(fold *Fold[S]) {
	text, err := json.Marshal(packedFold[S]{State: fold.State, Time: fold.Time, Receipts: fold.receipts, Tombstone: fold.tombstone})
	if err != nil {
		return // The entity stays open, which only takes more memory.
	}
	// The copy drops the compressor's spare capacity.
	data := slices.Clone(compressor.EncodeAll(text, nil))
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open[fold.Key] == fold {
		t.entry(fold.Key).packed = &packed{rest: t.rest(fold), seq: fold.Seq, version: fold.Version, data: data}
		delete(t.open, fold.Key)
	}
}

func (t *Table[S]) setAlarm(e *entry, at time.Time) {
	t.clearAlarm(e)
	if !at.IsZero() {
		e.alarm = at.UnixNano()
		t.alarms.ReplaceOrInsert(e)
	}
}

func (t *Table[S]) clearAlarm(e *entry) {
	if e.alarm != 0 {
		t.alarms.Delete(e)
		e.alarm = 0
	}
}

// TakeDue gives a limited number of entities whose rest is over, each of which must be sent a Wake. It also
// gives when the next rest ends, or a zero time.
func (t *Table[S]) TakeDue(now time.Time, most int) (due []events.Key, next time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		e, found := t.alarms.Min()
		if !found {
			return due, time.Time{}
		}
		if e.alarm > now.UnixNano() || len(due) == most {
			return due, time.Unix(0, e.alarm)
		}
		t.clearAlarm(e)
		due = append(due, e.key)
	}
}

// sleepsUntil gives the end of an entity's rest if that lies ahead, and sets its alarm.
func (t *Table[S]) sleepsUntil(fold *Fold[S], now time.Time) (time.Time, bool) {
	until := t.rest(fold).Until
	if !until.After(now) {
		return time.Time{}, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entry(fold.Key); e != nil { // It may have been woken early, by a clock that was then set back.
		t.setAlarm(e, until)
	}
	return until, true
}
