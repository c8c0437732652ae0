package pod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A Generation is a saved cache volume that has yet to be offered to its cache.
type Generation struct {
	events.CacheSaved
	// Order is the sequence of the commit that recorded it.
	Order uint64
}

type cacheAnswered struct {
	about
	volume string
}

// newCaches takes a node's caches only from a pod that has run to a good end. One that was
// deleted or evicted may have answered TERM with 0 halfway through its work.
func (s State) newCaches(results workload.Results, end events.PodFinished) (facts events.List) {
	if end.Phase != corev1.PodSucceeded || s.stopping() != nil {
		return nil
	}
	for _, volume := range podspec.FileVolumes(s.Pod) {
		saved := slices.IndexFunc(results.CachesSaved, func(e events.CacheSaved) bool { return e.Volume == volume.Name })
		failed := slices.IndexFunc(results.CachesNotSaved, func(e events.CacheNotSaved) bool { return e.Volume == volume.Name })
		switch {
		case volume.Cache == "":
		case saved >= 0:
			facts = append(facts, results.CachesSaved[saved])
		case failed >= 0:
			facts = append(facts, results.CachesNotSaved[failed])
		}
	}
	return facts
}

// offerCaches comes before the release, so that a pod which is gone has nothing left to publish.
func (s State) offerCaches() (effects []entity.Effect) {
	for _, volume := range podspec.FileVolumes(s.Pod) {
		at := slices.IndexFunc(s.Attempt.Unoffered, func(g Generation) bool { return g.Volume == volume.Name })
		if at < 0 {
			continue
		}
		generation := s.Attempt.Unoffered[at]
		effects = append(effects, entity.Effect{
			ID: s.effectID("cache/" + volume.Name),
			Message: protocol.PublishCache{
				Key: events.CacheKey(s.Pod.Namespace, volume.Cache), Tree: generation.Tree, Pod: s.Pod.Name, Order: generation.Order,
			},
			Then: entity.OnOutcome(func(err error) reactor.Message {
				// A cache that refuses for good must not keep the cell running.
				if code := commands.CodeOf(err); err != nil && (code == "" || code == commands.Unavailable) {
					return nil
				}
				return cacheAnswered{about{s.Attempt.Claim}, volume.Name}
			}),
		})
	}
	return effects
}

func (s State) cacheAnswered(c cacheAnswered) events.List {
	if s.Attempt.Claim != c.claim || !slices.ContainsFunc(s.Attempt.Unoffered, func(g Generation) bool { return g.Volume == c.volume }) {
		return nil
	}
	return events.List{events.CacheOffered{Volume: c.volume}}
}
