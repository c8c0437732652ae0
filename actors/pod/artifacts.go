package pod

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

const (
	reasonArtifactsNotSaved = "ArtifactsNotSaved"
	// saveWithin is how long after its grace period a pod that is being stopped may go on saving artifacts.
	saveWithin = 10 * time.Minute
)

// withResult gives the files after an event about an artifact or a cache.
func withResult(files commands.PodFiles, event events.Event) commands.PodFiles {
	switch e := event.(type) {
	case events.ArtifactSaved:
		files.Saved = append(slices.Clip(files.Saved), e)
	case events.ArtifactMissing:
		files.Missing = append(slices.Clip(files.Missing), e)
	case events.CacheSaved:
		files.CachesSaved = append(slices.Clip(files.CachesSaved), e)
	case events.CacheNotSaved:
		files.CachesNotSaved = append(slices.Clip(files.CachesNotSaved), e)
	}
	return files
}

func (s State) filesAfter(facts events.List) commands.PodFiles {
	files := s.Files
	for _, fact := range facts {
		files = withResult(files, fact)
	}
	return files
}

// unaccounted gives the artifacts that would be neither saved nor missing after some events.
func (s State) unaccounted(after events.List) []events.Artifact {
	files := s.filesAfter(after)
	return slices.DeleteFunc(podspec.Artifacts(s.Pod), func(artifact events.Artifact) bool {
		return slices.ContainsFunc(files.Saved, func(e events.ArtifactSaved) bool { return e.Artifact == artifact }) ||
			slices.ContainsFunc(files.Missing, func(e events.ArtifactMissing) bool { return e.Artifact == artifact })
	})
}

// newArtifacts takes one result for each artifact, since every later report repeats it.
func (s State) newArtifacts(results workload.Results) (facts events.List) {
	for _, artifact := range s.unaccounted(nil) {
		saved := slices.IndexFunc(results.Saved, func(e events.ArtifactSaved) bool { return e.Artifact == artifact })
		missing := slices.IndexFunc(results.Missing, func(e events.ArtifactMissing) bool { return e.Artifact == artifact })
		if saved >= 0 {
			facts = append(facts, results.Saved[saved])
		} else if missing >= 0 {
			facts = append(facts, results.Missing[missing])
		}
	}
	return facts
}

// accountForArtifacts puts an ArtifactMissing for each artifact without a result before the end of an attempt that
// may have run. Every decision passes through here, so that no way of ending can lose an artifact without a word.
func (s State) accountForArtifacts(facts events.List) events.List {
	if !s.Attempt.active() || !s.Attempt.Authorized {
		return facts
	}
	for i, fact := range facts {
		var why string
		switch e := fact.(type) {
		case events.PodFinished:
			why = cmp.Or(e.Message, e.Reason)
		case events.AttemptEnded:
			why = cmp.Or(e.Message, e.Reason)
		default:
			continue
		}
		return slices.Concat(facts[:i], s.missingArtifacts(facts[:i], why), facts[i:])
	}
	return facts
}

func (s State) missingArtifacts(after events.List, why string) (facts events.List) {
	for _, artifact := range s.unaccounted(after) {
		message := "the attempt ended before it was saved: " + cmp.Or(why, "the node gave no result for it")
		facts = append(facts, events.ArtifactMissing{Artifact: artifact, Message: message})
	}
	return facts
}

// outcome is the end that a final status gives, unless the pod would succeed without all of its artifacts.
func (s State) outcome(status corev1.PodStatus, after events.List) events.PodFinished {
	if status.Phase == corev1.PodSucceeded {
		if missing := s.filesAfter(slices.Concat(after, s.missingArtifacts(after, ""))).Missing; len(missing) > 0 {
			message := fmt.Sprintf("the artifact %s was not saved: %s", missing[0].Path, missing[0].Message)
			return events.PodFinished{Phase: corev1.PodFailed, Reason: reasonArtifactsNotSaved, Message: message}
		}
	}
	return events.PodFinished{Phase: status.Phase, Reason: status.Reason, Message: status.Message}
}

// timeToSave is added to the grace period. A user who deletes with no grace wants the pod gone at once.
func (s State) timeToSave() time.Duration {
	if len(s.unaccounted(nil)) == 0 || s.Deletion != nil && s.Deletion.GracePeriodSeconds == 0 {
		return 0
	}
	return saveWithin
}
