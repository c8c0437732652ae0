package filestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// The artifacts of a Job are copied into one tree, with a directory for each index. The pods that take them then
// record one digest, however large the Job is. The copy stays only for as long as a pod or a Job needs it.

// A gathering is the making of that tree. The store's lock guards it.
type gathering struct {
	done bool
	tree events.Tree
	err  error
}

var errNoArtifacts = errors.New("it declares no artifacts")

// gathered is an inputs.Gather.
func (s *Store) gathered(job events.Key, uid string) (tree events.Tree, ready bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.gatherings[uid]
	if g != nil && g.done && g.err == nil {
		if _, gone := s.find(job.Namespace, g.tree); gone != "" {
			g = nil
		}
	}
	if g == nil {
		g = &gathering{}
		s.gatherings[uid] = g
		go s.gather(job, uid, g)
	}
	return g.tree, g.done, g.err
}

func (s *Store) gather(job events.Key, uid string, g *gathering) {
	if s.gatherers.Acquire(s.life, 1) != nil {
		return
	}
	tree, err := s.copyArtifacts(job, uid)
	for try := 1; isPassing(err) && backoff.Sleep(s.life, backoff.Quick.Delay(try, uid)); try++ {
		tree, err = s.copyArtifacts(job, uid)
	}
	s.gatherers.Release(1)
	if s.life.Err() != nil { // The next controller starts again.
		return
	}
	s.mu.Lock()
	g.done, g.tree, g.err = true, tree, err
	s.mu.Unlock()
	s.gatheredOne.Ring()
	remember := s.Grace
	if err != nil { // Those who wait hear of it at once, and a retry must not.
		remember = answerWithin
	}
	time.AfterFunc(remember, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.gatherings[uid] == g {
			delete(s.gatherings, uid)
		}
	})
}

func (s *Store) copyArtifacts(job events.Key, uid string) (events.Tree, error) {
	from := Sender{Name: job.String(), Namespace: job.Namespace}
	self := files.Remote{MaxSize: s.MaxPerPod, Call: func(ctx context.Context, request files.Request) (files.Response, error) {
		answer, err := s.Serve(ctx, from, request)
		for try := 1; isPassing(err) && backoff.Sleep(ctx, backoff.Quick.Delay(try, uid)); try++ {
			answer, err = s.Serve(ctx, from, request)
		}
		return answer, err
	}}
	return self.Save(s.life, files.JobScope(job.Name, uid), func(sink filetree.Sink) error {
		declared := false
		err := s.EndedTries(s.life, job, uid, func(try events.TryEnded) error {
			if try.Outcome != events.OutcomeSucceeded {
				return nil
			}
			declared = declared || len(try.Artifacts) > 0
			if err := s.artifactsOf(self, try).Move(filetree.Top, fmt.Sprint(try.Index))(sink); err != nil {
				return fmt.Errorf("index %d: %w", try.Index, err)
			}
			return nil
		})
		if err == nil && !declared {
			return errNoArtifacts
		}
		return err
	})
}

// artifactsOf gives each path once. Where artifacts overlap, the later one wins, as in a download.
func (s *Store) artifactsOf(store files.Remote, try events.TryEnded) filetree.Source {
	return func(sink filetree.Sink) error {
		seen := map[string]bool{}
		for _, saved := range slices.Backward(try.Artifacts) {
			err := store.Open(s.life, saved.Tree)(func(entry filetree.Entry, content io.Reader) error {
				if seen[entry.Path] {
					return nil
				}
				if len(try.Artifacts) > 1 {
					seen[entry.Path] = true
				}
				return sink(entry, content)
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
}
