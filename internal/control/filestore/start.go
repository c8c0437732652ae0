package filestore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/system/streams"
)

// CheckBackend refuses a bucket that has never worked, and a change of back end that would lose files, unless those are to be
// abandoned. A bucket that has worked before only gets a line in the log, since pods without files must not wait for S3.
func (s *Store) CheckBackend(ctx context.Context, abandon bool) error {
	ctx, cancel := context.WithTimeout(ctx, 3*callTimeout)
	defer cancel()
	last, err := s.lastBackend(ctx)
	if s.objects.replicas > 1 && streams.IsRetryable(err) || errors.Is(err, context.Canceled) {
		return err
	}
	if err != nil {
		s.Log.Error("the file store is damaged, and is not used in this run", "error", err)
		s.Shut(err)
		return nil
	}
	if last == s.backend.Name() {
		return nil
	}
	if s.bucket != nil {
		if err := s.bucket.Check(ctx); err != nil {
			return fmt.Errorf("files.s3: %w", err)
		}
	}
	if last != "" {
		if err := s.leaveBackend(ctx, last, abandon); err != nil {
			return err
		}
	}
	return s.records.setBackend(ctx, s.backend.Name())
}

// lastBackend waits out an election, which may still be going on at a takeover.
func (s *Store) lastBackend(ctx context.Context) (string, error) {
	for {
		call, cancel := context.WithTimeout(ctx, streams.CallLimit(s.objects.replicas))
		last, err := s.records.backend(call)
		cancel()
		if !streams.IsRetryable(err) || !backoff.Sleep(ctx, 100*time.Millisecond) {
			return last, err
		}
	}
}

func (s *Store) leaveBackend(ctx context.Context, last string, abandon bool) error {
	keeps := false
	err := s.records.each(ctx, func(r record) bool {
		keeps = r.Gone == ""
		return !keeps
	})
	if err != nil {
		return err
	}
	if keeps && !abandon {
		return fmt.Errorf("the stored files are in %s, and the configuration now says %s; files are not moved, "+
			"so change files.s3 back, or set files.abandonPrevious to go on without them", last, s.backend.Name())
	}
	return errors.Join(s.records.stream.Purge(ctx, jetstream.WithPurgeSubject(recordPrefix+">")), s.objects.stream.Purge(ctx))
}

// Run reads the index, and then collects until ctx ends.
func (s *Store) Run(ctx context.Context) {
	if s.IsShut() {
		return
	}
	for failures := 1; ; failures++ {
		err := s.load(ctx)
		if err == nil {
			break
		}
		s.mu.Lock()
		s.trouble = err
		s.mu.Unlock()
		if failures == 1 && ctx.Err() == nil {
			s.Log.Error("the file store cannot be read, so transfers wait", "in", s.backend.Name(), "error", err)
		}
		if !backoff.Sleep(ctx, backoff.Quick.Delay(failures, "files")) {
			return
		}
	}
	s.adopt(ctx)
	s.mu.Lock()
	s.loadedAt = time.Now()
	if len(s.areas) > 0 {
		s.settledAt = s.loadedAt.Add(s.Settle)
	}
	s.mu.Unlock()
	close(s.ready)
	s.keepCollecting(ctx)
}

// load counts every blob as wanted by a transfer, since nothing says which of them are.
func (s *Store) load(ctx context.Context) error {
	now := time.Now()
	err := s.records.each(ctx, func(r record) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.areaOf(r.area()).trees[r.Tree.Digest] = &sealed{record: r, until: r.SealedAt.Add(s.Grace)}
		s.noteRecent(r)
		return true
	})
	if err != nil {
		return err
	}
	return s.backend.List(ctx, func(key Area, named files.Blob) {
		s.mu.Lock()
		defer s.mu.Unlock()
		a := s.areaOf(key)
		b := s.enter(a, named)
		b.seenAt, b.wantedAt = now, now
		if !key.isPods() || len(a.trees) == 0 { // Reading the trees of all finished pods would take long, and free little.
			a.sweepBy(now)
		}
	})
}

// adopt seals again what the log refers to and only the back end has, as a bucket does after a restore.
func (s *Store) adopt(ctx context.Context) {
	var unrecorded []ref
	note := func(namespace string, tree events.Tree) {
		if a := s.areas[Area{namespace, tree.Scope}]; a != nil && a.blobs[tree.Digest] != nil && a.trees[tree.Digest] == nil {
			unrecorded = append(unrecorded, ref{namespace, tree})
		}
	}
	needed := s.pins()
	s.mu.Lock()
	for r := range needed.trees {
		note(r.namespace, r.tree)
	}
	for key, a := range s.areas {
		if name, _, isPods := key.pod(); isPods && len(a.trees) == 0 {
			for _, saved := range s.Entities.Pods.Get(events.PodKey(key.Namespace, name)).State.Files.Saved {
				note(key.Namespace, saved.Tree)
			}
		}
	}
	s.mu.Unlock()
	for _, r := range unrecorded {
		// Without its record the tree would be collected, so a passing failure must not count as a loss.
		err := s.sealNow(ctx, Sender{Namespace: r.namespace}, r.tree)
		for failures := 1; isPassing(err) && backoff.Sleep(ctx, backoff.Quick.Delay(failures, "files")); failures++ {
			err = s.sealNow(ctx, Sender{Namespace: r.namespace}, r.tree)
		}
		if err != nil && ctx.Err() == nil {
			s.Log.Error("the file store has lost a part of a tree", "namespace", r.namespace, "scope", r.tree.Scope, "error", err)
		}
	}
}
