package filestore

import (
	"context"
	"errors"
	"time"
)

// marks say how many of an area's trees have each blob. They last for a round, so that dropping a tree reads only that tree.
type marks struct {
	at     time.Time
	trees  map[string]record
	counts map[string]int
}

// mark fails unless it knows the blobs of every tree that is kept. The trees are by their digests.
func (r *round) mark(ctx context.Context, a *area, kept map[string]*sealed) (map[string]int, error) {
	r.mu.Lock()
	m, damagedAt := r.marks[a], a.damagedAt
	r.mu.Unlock()
	if m == nil || damagedAt.After(m.at) || len(kept) == 0 || r.unmark(ctx, m, kept) != nil {
		m = &marks{at: time.Now(), trees: map[string]record{}, counts: map[string]int{}}
		r.marks[a] = m
	}
	for digest, t := range kept {
		if _, marked := m.trees[digest]; marked {
			continue
		}
		r.mu.Lock()
		one, members := t.record, t.members
		isStale := members == nil || !t.walkedAt.After(a.damagedAt)
		r.mu.Unlock()
		var err error
		if isStale {
			members, err = r.walk(ctx, one)
		}
		if errors.Is(err, errMissing) {
			if _, err := r.release(ctx, t, goneDamaged, time.Time{}); err != nil {
				return nil, err
			}
			continue
		}
		if err != nil {
			return nil, err
		}
		m.trees[digest] = one
		for member := range members {
			m.counts[member]++
		}
	}
	return m.counts, nil
}

// unmark takes out the trees that have gone.
func (r *round) unmark(ctx context.Context, m *marks, kept map[string]*sealed) error {
	for digest, one := range m.trees {
		if kept[digest] != nil {
			continue
		}
		members, err := r.walk(ctx, one)
		if err != nil {
			return err
		}
		delete(m.trees, digest)
		for member := range members {
			m.counts[member]--
		}
	}
	return nil
}
