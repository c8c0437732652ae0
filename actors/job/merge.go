package job

import (
	"slices"

	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// maxMerged bounds the pods and the artifacts of one decision together, which keeps its commit well within the limit.
const maxMerged = 100

// allNews is that of several pods.
type allNews []protocol.PodNews

func (a allNews) To() reactor.Address { return a[0].Job }

// Merge implements entity.Merging. Without it, a Job could count only one pod for each sync of the disk.
func (Rules) Merge(first, next reactor.Message) (reactor.Message, bool) {
	earlier, later := newsIn(first), newsIn(next)
	if earlier == nil || later == nil {
		return nil, false
	}
	merged := slices.Concat(earlier, later)
	size := len(merged)
	for _, news := range merged {
		if news.End != nil {
			size += len(news.End.Artifacts)
		}
	}
	return merged, size <= maxMerged
}

func newsIn(message reactor.Message) allNews {
	if news, is := message.(protocol.PodNews); is {
		return allNews{news}
	}
	all, _ := message.(allNews)
	return all
}
