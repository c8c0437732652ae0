package filestore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

const (
	// maxTreesPerPod bounds the records that one pod can leave.
	maxTreesPerPod = 1024
	// Walks outlast their requests, so they have bounds of their own: for the store, and for each sender.
	maxWalks, maxWalksEach = 8, 2
	// trustWalkFor lets a sender who has tried again hear the outcome of a long walk.
	trustWalkFor = 30 * time.Second
)

// reader reads trees from the back end.
func (s *Store) reader(key Area) files.Remote {
	return files.Remote{Call: func(ctx context.Context, request files.Request) (answer files.Response, err error) {
		answer.Data, err = s.read(ctx, key, request.Blobs)
		return answer, err
	}}
}

// aside runs a walk that may outlast its request. A request that comes meanwhile joins it.
func (s *Store) aside(ctx context.Context, from Sender, name string, walk func(context.Context) error) error {
	outcome := s.walks.DoChan(name, func() (any, error) {
		if !s.beginWalk(from.Name) {
			return nil, commands.Refuse(commands.Unavailable, "the file store is busy checking other trees; try again")
		}
		defer s.endWalk(from.Name)
		ctx, cancel := context.WithTimeout(s.life, walkTimeout)
		defer cancel()
		return nil, walk(ctx)
	})
	select {
	case result := <-outcome:
		return result.Err
	case <-ctx.Done():
		return commands.Refuse(commands.Unavailable, "the file store is still checking the tree")
	}
}

func (s *Store) beginWalk(sender string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	total := 0
	for _, count := range s.walking {
		total += count
	}
	if total >= maxWalks || s.walking[sender] >= maxWalksEach {
		return false
	}
	s.walking[sender]++
	return true
}

func (s *Store) endWalk(sender string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.walking[sender]--
	if s.walking[sender] == 0 {
		delete(s.walking, sender)
	}
}

func (s *Store) seal(ctx context.Context, from Sender, tree events.Tree) error {
	switch {
	case tree.Size < 0 || tree.Entries < 0 || tree.Entries > filetree.MaxEntries:
		return commands.RefuseField("tree", "needs a size that is not negative, and at most %d entries", filetree.MaxEntries)
	case tree.Size > s.MaxPerPod && tree.Scope != files.Images:
		return commands.Refuse(commands.TooLarge, "the files have %d bytes, and files.maxPerPod is %d", tree.Size, s.MaxPerPod)
	}
	s.mu.Lock()
	t, gone := s.find(from.Namespace, tree)
	recent := gone == "" && t.Pod == from.Pod && t.members != nil &&
		time.Since(t.walkedAt) < trustWalkFor && t.walkedAt.After(s.areas[t.area()].damagedAt)
	if recent {
		t.until = time.Now().Add(s.Grace)
		s.cover(s.areas[t.area()], t.members)
	}
	s.mu.Unlock()
	if recent {
		return nil
	}
	return s.aside(ctx, from, sealName(from, tree), func(ctx context.Context) error { return s.sealNow(ctx, from, tree) })
}

func sealName(from Sender, tree events.Tree) string {
	return fmt.Sprintf("seal %s %q %v", from.Namespace, from.Pod, tree)
}

// cover leaves blobs to the tree that has them. It needs the lock.
func (s *Store) cover(a *area, members map[string]bool) {
	for digest := range members {
		if b := a.blobs[digest]; b != nil {
			b.wantedAt = time.Time{}
		}
	}
}

// sealNow marks each blob as it finds it, and a sweep spares what has been marked since the oldest seal under way began.
func (s *Store) sealNow(ctx context.Context, from Sender, tree events.Tree) error {
	key, name := Area{from.Namespace, tree.Scope}, sealName(from, tree)
	s.mu.Lock()
	a := s.areaOf(key)
	crowded := key.isPods() && len(a.trees) >= maxTreesPerPod && a.trees[tree.Digest] == nil
	began := time.Now()
	a.seals[name] = began
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(a.seals, name)
	}()
	if crowded {
		return commands.Refuse(commands.TooLarge, "a pod may save at most %d trees", maxTreesPerPod)
	}
	members, err := s.verify(ctx, key, tree)
	if err != nil {
		return err
	}
	a.recording.Lock()
	defer a.recording.Unlock()
	r := record{Namespace: from.Namespace, Tree: tree, Pod: from.Pod, Job: from.Job, SealedAt: time.Now()}
	if err := s.records.put(ctx, r); err != nil {
		return unavailable(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a.trees[tree.Digest] = &sealed{record: r, until: r.SealedAt.Add(s.Grace), walkedAt: began, members: members, readAt: r.SealedAt}
	s.cover(a, members)
	s.noteRecent(r)
	return nil
}

// verify gives the blobs of a tree that is whole, and has the size and the entries that it claims.
func (s *Store) verify(ctx context.Context, key Area, tree events.Tree) (map[string]bool, error) {
	sizes := map[files.Blob]bool{}
	err := s.reader(key).Blobs(ctx, tree, func(named files.Blob) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		b := s.blobOf(key, named.Digest)
		if b == nil || b.deleting {
			return errMissing
		}
		b.checkedAt, sizes[named] = time.Now(), true
		if len(sizes) > 2*len(s.areas[key].blobs) {
			return errors.New("it gives one blob several sizes")
		}
		return nil
	})
	if err == nil {
		err = s.reader(key).List(ctx, tree, func(filetree.Entry) error { return nil })
	}
	if err := judge(ctx, err); err != nil {
		return nil, err
	}
	blobs := slices.Collect(maps.Keys(sizes))
	if err := s.confirm(ctx, key, blobs); err != nil {
		return nil, unavailable(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	members := map[string]bool{}
	for _, named := range blobs {
		switch b := s.blobOf(key, named.Digest); {
		case b == nil || b.seenAt.IsZero():
			return nil, errMissing
		case named.Size != 0 && named.Size != b.size:
			return nil, commands.Refuse(commands.Invalid, "the tree gives the blob %s another size than it has", named.Digest)
		}
		members[named.Digest] = true
	}
	return members, nil
}

// judge makes the error of a walk a refusal.
func judge(ctx context.Context, err error) error {
	switch {
	case err == nil || commands.CodeOf(err) != "":
		return err
	case ctx.Err() != nil:
		return unavailable(err)
	}
	return commands.Refuse(commands.Invalid, "the tree is not valid: %v", err)
}

// walk gives the blobs of a sealed tree.
func (s *Store) walk(ctx context.Context, r record) (map[string]bool, error) {
	members := map[string]bool{}
	err := s.reader(r.area()).Blobs(ctx, r.Tree, func(named files.Blob) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if b := s.blobOf(r.area(), named.Digest); b == nil || b.seenAt.IsZero() {
			return errMissing
		}
		members[named.Digest] = true
		return nil
	})
	return members, judge(ctx, err)
}

// membersOf keeps its answer for the gets that follow.
func (s *Store) membersOf(ctx context.Context, from Sender, t *sealed) (map[string]bool, error) {
	s.mu.Lock()
	t.readAt = time.Now()
	r, members := t.record, t.members
	s.mu.Unlock()
	if members != nil {
		return members, nil
	}
	err := s.aside(ctx, from, fmt.Sprintf("members %p", t), func(ctx context.Context) error {
		found, err := s.walk(ctx, r)
		s.mu.Lock()
		defer s.mu.Unlock()
		if err == nil {
			t.members, t.readAt = found, time.Now()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.membersOf(ctx, from, t)
}

// blame gives up a tree whose walk has found a blob missing.
func (s *Store) blame(ctx context.Context, t *sealed, err error) error {
	if !errors.Is(err, errMissing) {
		return err
	}
	if _, err := s.release(ctx, t, goneDamaged, time.Time{}); err != nil {
		return err
	}
	return refuseGone(goneDamaged)
}
