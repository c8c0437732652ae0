package filestore

import (
	"strings"
	"sync"
	"time"

	"github.com/cellactor/cellactor/internal/api/files"
)

// An area is the index of an Area. The store's lock guards it, and all that it holds.
type area struct {
	Area
	blobs map[string]*blob
	trees map[string]*sealed
	// due is when a sweep may next find something, and zero for never.
	due time.Time
	// seals has the start of each seal that is under way, by its tree.
	seals map[string]time.Time
	// transfers has those that have been active of late.
	transfers map[transferID]*transfer
	// sweptAt is when the last sweep began.
	sweptAt time.Time
	// damagedAt is when a blob was last found to be missing.
	damagedAt time.Time
	// recording keeps the writes of records in the order of their decisions. It is taken before the store's lock.
	recording sync.Mutex
}

type blob struct {
	size int
	// seenAt is when the back end last had it, and zero while it is only expected.
	seenAt time.Time
	// wantedAt is when a transfer last offered it, and zero once a seal has covered it. wantedBy is that transfer.
	wantedAt time.Time
	wantedBy *transfer
	// linkedAt is when a link to put it was last given out.
	linkedAt time.Time
	// checkedAt is when a seal last relied on it.
	checkedAt time.Time
	deleting  bool
}

type transferID struct {
	sender string
	number uint16
}

// A transfer is one save. All of its blobs are spared while it goes on, however long ago it sent them.
type transfer struct{ activeAt time.Time }

// lastWanted is zero if no transfer wants the blob.
func (b *blob) lastWanted() time.Time {
	if b.wantedAt.IsZero() || b.wantedBy == nil {
		return b.wantedAt
	}
	return b.wantedBy.activeAt
}

type sealed struct {
	record
	// until is how long it stays with nothing that refers to it.
	until time.Time
	// walkedAt is when this process last found it whole.
	walkedAt time.Time
	// members has its blobs while cells are reading it, and readAt is when one last did.
	members map[string]bool
	readAt  time.Time
}

func charge(size int) int64 { return int64(max(size, leastCharge)) }

func chargeOf(blobs []files.Blob) (sum int64) {
	for _, named := range blobs {
		sum += charge(named.Size)
	}
	return sum
}

// pod gives the name and the UID of the pod whose artifacts are in the area.
func (a Area) pod() (name, uid string, is bool) {
	rest, is := strings.CutPrefix(a.Scope, "pod/")
	name, uid, _ = strings.Cut(rest, "/")
	return name, uid, is
}

func (a Area) isPods() bool { return strings.HasPrefix(a.Scope, "pod/") }

func (a *area) sweepBy(at time.Time) {
	if a.due.IsZero() || at.Before(a.due) {
		a.due = at
	}
}

// areaOf makes the area if need be. It and the methods below need the lock.
func (s *Store) areaOf(key Area) *area {
	if s.areas[key] == nil {
		s.areas[key] = &area{
			Area: key, blobs: map[string]*blob{}, trees: map[string]*sealed{},
			seals: map[string]time.Time{}, transfers: map[transferID]*transfer{},
		}
	}
	return s.areas[key]
}

func (s *Store) blobOf(key Area, digest string) *blob {
	if a := s.areas[key]; a != nil {
		return a.blobs[digest]
	}
	return nil
}

// enter adds a blob to the index, or corrects its size.
func (s *Store) enter(a *area, named files.Blob) *blob {
	b := a.blobs[named.Digest]
	if b == nil {
		b = &blob{}
		a.blobs[named.Digest] = b
		s.blobs++
	} else {
		s.used -= charge(b.size)
	}
	b.size = named.Size
	s.used += charge(b.size)
	return b
}

func (s *Store) forget(a *area, digest string) {
	if b := a.blobs[digest]; b != nil {
		s.used -= charge(b.size)
		s.blobs--
		delete(a.blobs, digest)
	}
}
