package filestore

import (
	"context"
	"time"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/inputs"
)

// holdAnswerFor is how long an answer that is no news is kept back.
const holdAnswerFor = 20 * time.Second

// Choose answers a pod's question, and keeps the chosen trees for its commit. A pod that waits costs a goroutine and a timer, and
// is woken only by a commit of what it waits for.
func (s *Store) Choose(ctx context.Context, question protocol.ChooseInputs) (protocol.InputsAnswer, error) {
	if err := s.await(ctx); isPassing(err) {
		return protocol.InputsAnswer{}, err
	}
	limit := holdAnswerFor
	if deadline, has := ctx.Deadline(); has {
		limit = min(limit, time.Until(deadline)*9/10)
	}
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	var watched events.Key
	var changed <-chan struct{}
	for {
		gathered := s.gatheredOne.Rung()
		answer, awaited := s.choose(question)
		if inputs.IsNews(answer, question) {
			return answer, nil
		}
		if awaited != watched { // A commit may have come before the watch, so the loop looks again.
			watched, changed = awaited, s.watch(awaited)
			continue
		}
		select {
		case <-changed:
			watched = events.Key{}
		case <-gathered:
		case <-timeout.C:
			return answer, nil
		case <-ctx.Done():
			return answer, ctx.Err()
		}
	}
}

// ChooseNow gives those of a new pod's uploads and artifacts that are there.
func (s *Store) ChooseNow(question protocol.ChooseInputs) []events.Input {
	select {
	case <-s.ready:
		answer, _ := s.choose(question)
		return answer.Inputs
	default:
		return nil
	}
}

func (s *Store) choose(question protocol.ChooseInputs) (protocol.InputsAnswer, events.Key) {
	check := func(namespace string, tree events.Tree) string {
		if s.IsShut() {
			return "cannot be read, since the file store is not in use; the controller's log says why"
		}
		return s.hold(namespace, tree, s.Hold)
	}
	answer, awaited := inputs.Choose(s.Entities, question, check, s.gathered)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, input := range answer.Inputs {
		if source := sourceOf(question.Pod.Namespace, input); s.Entities.FileSets[source.Kind] != nil {
			s.uses[source] = true
		}
	}
	return answer, awaited
}

func (s *Store) watch(key events.Key) (changed <-chan struct{}) {
	switch key.Kind {
	case events.KindPod:
		_, changed = s.Entities.Pods.Watch(key)
	case events.KindJob:
		_, changed = s.Entities.Jobs.Watch(key)
	default:
		_, changed = s.Entities.FileSets[key.Kind].Watch(key)
	}
	return changed
}
