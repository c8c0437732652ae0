package filestore

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/files"
)

const (
	// linkLife outlasts a link, and a put that began at its last moment.
	linkLife = 8 * time.Minute
	// maxLinked bounds the room that one sender holds with mere offers, for which others' files might be dropped.
	maxLinked = 128 << 20
)

// A linkQueue has the offers that a sender has had links for, until the bucket is seen to have their blobs.
type linkQueue struct {
	offers []linkedOffer
	bytes  int64
}

type linkedOffer struct {
	key   Area
	blobs []files.Blob
	at    time.Time
}

type linker = func(context.Context, Area, files.Blob) (files.Link, error)

func links(ctx context.Context, sign linker, key Area, blobs []files.Blob) (all []files.Link, err error) {
	all = make([]files.Link, len(blobs))
	for i, named := range blobs {
		if all[i], err = sign(ctx, key, named); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s *Store) putLinks(ctx context.Context, from Sender, key Area, blobs []files.Blob) ([]files.Link, error) {
	// Two are checked for each that is added, so a queue of blobs that have been put gets shorter.
	isFull := func(queue *linkQueue) bool { return queue.bytes >= maxLinked/2 }
	for range 2 {
		if _, err := s.checkOldest(ctx, from.Name, isFull); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	overdrawn := s.links[from.Name] != nil && s.links[from.Name].bytes >= maxLinked
	s.mu.Unlock()
	if overdrawn {
		return nil, commands.Refuse(commands.Unavailable, "links for %d bytes have been given out and not used; try again", maxLinked)
	}
	if err := s.reserve(ctx, from, key, blobs); err != nil {
		return nil, err
	}
	s.mu.Lock()
	now := time.Now()
	for _, named := range blobs {
		if b := s.blobOf(key, named.Digest); b != nil {
			b.linkedAt = now
		}
	}
	s.enqueue(from.Name, linkedOffer{key, blobs, now})
	s.mu.Unlock()
	return links(ctx, s.bucket.PutLink, key, blobs)
}

// enqueue needs the lock.
func (s *Store) enqueue(sender string, offer linkedOffer) {
	if s.links[sender] == nil {
		s.links[sender] = &linkQueue{}
	}
	queue := s.links[sender]
	queue.offers, queue.bytes = append(queue.offers, offer), queue.bytes+chargeOf(offer.blobs)
}

// checkOldest asks the bucket about a sender's first offer, if that is due. It forgets the blobs whose links have expired unused.
func (s *Store) checkOldest(ctx context.Context, sender string, isDue func(*linkQueue) bool) (checked bool, err error) {
	s.mu.Lock()
	queue := s.links[sender]
	if queue == nil || !isDue(queue) {
		s.mu.Unlock()
		return false, nil
	}
	offer := queue.offers[0]
	queue.offers, queue.bytes = queue.offers[1:], queue.bytes-chargeOf(offer.blobs)
	if len(queue.offers) == 0 {
		delete(s.links, sender)
	}
	s.mu.Unlock()
	err = s.confirm(ctx, offer.key, offer.blobs)
	s.mu.Lock()
	defer s.mu.Unlock()
	var unseen []files.Blob
	for _, named := range offer.blobs {
		switch b := s.blobOf(offer.key, named.Digest); {
		case b == nil || b.deleting || !b.seenAt.IsZero() || b.linkedAt.After(offer.at): // A later offer answers for it.
		case err == nil && time.Since(offer.at) > linkLife:
			s.forget(s.areas[offer.key], named.Digest)
		default:
			unseen = append(unseen, named)
		}
	}
	if len(unseen) > 0 {
		s.enqueue(sender, linkedOffer{offer.key, unseen, offer.at})
	}
	return true, err
}

// expireLinks empties the queues of senders who have stopped.
func (s *Store) expireLinks(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*callTimeout)
	defer cancel()
	s.mu.Lock()
	senders := slices.Collect(maps.Keys(s.links))
	s.mu.Unlock()
	hasExpired := func(queue *linkQueue) bool { return time.Since(queue.offers[0].at) > linkLife }
	for _, sender := range senders {
		for more := true; more && err == nil; {
			more, err = s.checkOldest(ctx, sender, hasExpired)
		}
	}
	return err
}
