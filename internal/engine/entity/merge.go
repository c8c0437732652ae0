package entity

import (
	"slices"

	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// Merging is implemented by Rules whose entities hear from many others at once. An entity makes one commit at
// a time, so commands that have queued up meanwhile are better decided as one.
type Merging interface {
	// Merge gives one command that stands for two, if there is one. Both senders get its answer.
	Merge(first, next reactor.Message) (reactor.Message, bool)
}

// next takes the next request from the queue, merged with as many as it can be. The commit has the origin of the first.
func (s *Runner[S]) next() reactor.Request {
	request, taken := s.queue[0], 1
	if rules, merges := s.rules.(Merging); merges {
		for _, later := range s.queue[1:] {
			merged, can := rules.Merge(request.Message, later.Message)
			if !can {
				break
			}
			earlierReply := request.Reply
			request.Message, taken = merged, taken+1
			request.Reply = func(result reactor.Result, err error) {
				earlierReply(result, err)
				later.Reply(result, err)
			}
		}
	}
	s.queue = slices.Delete(s.queue, 0, taken)
	return request
}
