package filestore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cellactor/cellactor/internal/api/files"
)

const (
	// deleteAtOnce is how many blobs go between two looks at the lease.
	deleteAtOnce = 64
	// keepMembersFor is how long a tree's blobs stay listed in memory after it was last read.
	keepMembersFor = time.Minute
	// restPerTree spaces out the sweeps of an area with many trees, since each reads them all. A shortage does not wait for it.
	restPerTree = 250 * time.Millisecond
)

var errNotCollecting = errors.New("this controller may no longer collect")

// release stops keeping a tree, and gives its area. It gives nil if the tree has been sealed again, or held past a time that is set.
// The record stays to say what has become of an artifact or a damaged tree. An upload or a cache has the log for that.
func (s *Store) release(ctx context.Context, t *sealed, gone string, unlessHeldPast time.Time) (*area, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if !s.Active() {
		return nil, errNotCollecting
	}
	s.mu.Lock()
	a := s.areaOf(t.area())
	s.mu.Unlock()
	a.recording.Lock()
	defer a.recording.Unlock()
	s.mu.Lock()
	if a.trees[t.Tree.Digest] != t || t.Gone != "" || !unlessHeldPast.IsZero() && !t.until.Before(unlessHeldPast) {
		s.mu.Unlock()
		return nil, nil
	}
	t.Gone, t.GoneAt, t.members = gone, time.Now(), nil
	r, noted := t.record, a.isPods() || gone == goneDamaged
	if !noted {
		delete(a.trees, t.Tree.Digest)
	}
	rest := min(time.Duration(len(a.trees))*restPerTree, s.Grace)
	a.sweepBy(t.GoneAt.Add(rest - min(rest, time.Since(a.sweptAt))))
	s.mu.Unlock()
	if gone == goneDamaged {
		s.Log.Error("the file store is damaged, and has lost a tree", "namespace", r.Namespace, "scope", r.Tree.Scope, "tree", r.Tree.Digest)
	}
	if noted {
		return a, s.records.put(ctx, r)
	}
	return a, s.records.remove(ctx, r)
}

// tidy forgets old notes of what has gone, and what was kept in memory for readers.
func (s *Store) tidy(ctx context.Context) error {
	old := map[*sealed]*area{}
	s.mu.Lock()
	for key, a := range s.areas {
		for _, t := range a.trees {
			if time.Since(t.readAt) > keepMembersFor {
				t.members = nil
			}
			if t.Gone != "" && time.Since(t.GoneAt) > max(s.MaxAge, time.Hour) {
				old[t] = a
			}
		}
		maps.DeleteFunc(a.transfers, func(_ transferID, t *transfer) bool { return time.Since(t.activeAt) > s.Grace })
		if len(a.blobs)+len(a.trees)+len(a.seals) == 0 {
			delete(s.areas, key)
		}
	}
	s.mu.Unlock()
	for t, a := range old {
		if err := s.forgetNote(ctx, a, t); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) forgetNote(ctx context.Context, a *area, t *sealed) error {
	a.recording.Lock()
	defer a.recording.Unlock()
	s.mu.Lock()
	current := a.trees[t.Tree.Digest] == t
	if current {
		delete(a.trees, t.Tree.Digest)
	}
	s.mu.Unlock()
	if !current {
		return nil
	}
	return s.records.remove(ctx, t.record)
}

// sweepDue sweeps the areas that may have blobs which no tree has, and no transfer has wanted within the grace.
func (r *round) sweepDue(ctx context.Context, grace time.Duration) (err error) {
	var due []*area
	r.mu.Lock()
	for _, a := range r.areas {
		if !a.due.IsZero() && !a.due.After(time.Now().Add(r.Abandoned-grace)) {
			due = append(due, a)
		}
	}
	r.mu.Unlock()
	for _, a := range due {
		err = errors.Join(err, r.sweep(ctx, a, grace))
	}
	return err
}

func (r *round) sweep(ctx context.Context, a *area, grace time.Duration) (err error) {
	r.mu.Lock()
	horizon := slices.MinFunc(append(slices.Collect(maps.Values(a.seals)), time.Now()), time.Time.Compare)
	kept := maps.Clone(a.trees)
	maps.DeleteFunc(kept, func(_ string, t *sealed) bool { return t.Gone != "" })
	if len(a.trees) > 0 && len(kept) == 0 && a.isPods() && !r.needed.areas[a.Area] {
		grace = min(grace, r.Hold) // No transfer comes for a pod that has finished.
	}
	a.due, a.sweptAt = time.Time{}, time.Now()
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if err != nil {
			a.sweepBy(time.Now())
		}
	}()
	marked, err := r.mark(ctx, a, kept)
	if err != nil {
		return err
	}
	var unmarked []string
	r.mu.Lock()
	for digest, b := range a.blobs {
		if marked[digest] == 0 {
			unmarked = append(unmarked, digest)
		} else if b.wantedAt.Before(r.loadedAt) {
			b.wantedAt = time.Time{}
		}
	}
	r.mu.Unlock()
	for digests := range slices.Chunk(unmarked, deleteAtOnce) {
		if err := r.remove(ctx, a, digests, horizon, grace); err != nil {
			return err
		}
	}
	return nil
}

// remove decides under the lock, so that an offer or a seal either saves a blob or sees that it is going.
func (s *Store) remove(ctx context.Context, a *area, digests []string, horizon time.Time, grace time.Duration) error {
	if !s.mayCollect() {
		return errNotCollecting
	}
	var going []files.Blob
	s.mu.Lock()
	for _, digest := range digests {
		switch b := a.blobs[digest]; {
		case b == nil:
		case !b.checkedAt.Before(horizon):
			a.sweepBy(time.Now().Add(s.Hold))
		case time.Since(b.lastWanted()) < grace && grace <= s.Hold:
			a.sweepBy(b.lastWanted().Add(grace))
		case time.Since(b.lastWanted()) < grace:
			a.sweepBy(b.lastWanted().Add(s.Abandoned))
		case b.seenAt.IsZero() && time.Since(b.linkedAt) < linkLife: // It may yet be put, and would then be in no index.
			a.sweepBy(b.linkedAt.Add(linkLife))
		default:
			b.deleting, going = true, append(going, files.Blob{Digest: digest, Size: b.size})
		}
	}
	s.mu.Unlock()
	if len(going) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*callTimeout)
	defer cancel()
	err := s.backend.Delete(ctx, a.Area, going)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, named := range going {
		if err == nil {
			s.forget(a, named.Digest)
		} else if b := a.blobs[named.Digest]; b != nil { // It may be gone, so a transfer must bring it again.
			b.deleting, b.seenAt = false, time.Time{}
		}
	}
	return err
}
