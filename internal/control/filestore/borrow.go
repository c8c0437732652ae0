package filestore

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/files"
)

// maxRecent is how many pods' artifacts an upload may borrow from.
const maxRecent = 64

// noteRecent needs the lock.
func (s *Store) noteRecent(r record) {
	if recent := s.recent[r.Namespace]; r.area().isPods() && r.Gone == "" && !slices.Contains(recent, r.area()) {
		s.recent[r.Namespace] = append(recent[max(0, len(recent)+1-maxRecent):], r.area())
	}
}

// borrow copies offered blobs from recent artifacts, which users often download into what they upload next.
// It is only for uploads, since whoever may upload may also read the namespace's artifacts, and a cell may not.
func (s *Store) borrow(ctx context.Context, from Sender, key Area, offered []files.Blob) error {
	if key.Scope != files.Uploads || from.Written != nil {
		return nil
	}
	blobs, lenders := s.findLenders(key, offered)
	if len(blobs) == 0 {
		return nil
	}
	err := s.write(ctx, from, key, blobs, func() error {
		var copies errgroup.Group
		copies.SetLimit(callsAtOnce)
		parts := make([][]byte, len(blobs))
		for i, named := range blobs {
			copies.Go(func() (err error) {
				if s.bucket != nil {
					return s.bucket.Copy(ctx, lenders[i], key, named)
				}
				parts[i], err = s.read(ctx, lenders[i], blobs[i:i+1])
				return err
			})
		}
		if err := copies.Wait(); err != nil || s.bucket != nil {
			return err
		}
		s.pacer.note(2 * int(chargeOf(blobs)))
		return s.objects.write(ctx, key, blobs, parts)
	})
	if commands.CodeOf(err) == commands.TooLarge {
		return err
	}
	return nil // The sender is asked for what could not be copied.
}

// findLenders gives the blobs that the area lacks and a recent pod's has, and that pod's area for each.
func (s *Store) findLenders(key Area, offered []files.Blob) (blobs []files.Blob, lenders []Area) {
	s.mu.Lock()
	defer s.mu.Unlock()
	recent := s.recent[key.Namespace]
	for _, named := range offered {
		has := func(in Area) bool {
			b := s.blobOf(in, named.Digest)
			return b != nil && !b.deleting && !b.seenAt.IsZero() && b.size == named.Size
		}
		if s.blobOf(key, named.Digest) != nil {
			continue
		}
		if at := slices.IndexFunc(recent, has); at >= 0 {
			blobs, lenders = append(blobs, named), append(lenders, recent[at])
		}
	}
	return blobs, lenders
}
