package readmodel

import (
	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/events"
)

// HasJobOf reports whether a pod is named like those of a Job that exists. The pods of a large Job expire long before the Job does.
func (s *Store) HasJobOf(namespace, pod string) bool {
	for _, name := range job.NamesFor(pod) {
		if item := s.Jobs.Item(events.JobKey(namespace, name)); item.Rest().UID != "" || item.Open != nil && item.Open.State.Exists() {
			return true
		}
	}
	return false
}
