package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A generation is what the oracle knows of a cache volume that a node has stored.
type generation struct{ key, uid string }

// An account counts the artifacts of one attempt that the log has a result for.
type account struct{ saved, missing int }

func (o *oracle) filesCommitted(commit events.Commit, before, s pod.State) {
	claim, declared := s.Attempt.Claim, len(podspec.Artifacts(s.Pod))
	for _, event := range commit.Events {
		counts := o.accounts[claim]
		switch e := event.(type) {
		case events.ArtifactSaved:
			o.require(o.trees[e.Tree.Digest], "%s records an artifact that is not in the store", claim.UID)
			counts.saved++
		case events.ArtifactMissing:
			counts.missing++
			o.requireTimeToSave(before, e, commit.Time)
		case events.CacheSaved:
			o.newest[o.generations[e.Tree.Digest].key] = commit.Seq
		case events.NodeChosen:
			o.requireInputs(s.Pod, s.Files.Inputs, false)
		case events.PodFinished:
			o.require(e.Phase == corev1.PodFailed || counts.saved == declared, "%s is Succeeded without all of its artifacts", claim.UID)
		case events.KeepEnded:
			early := commit.Time.Before(s.Attempt.KeptUntil)
			o.require(!early || !strings.Contains(e.Message, "time is up"), "%s gives its kept cell back too soon", claim.UID)
		}
		o.require(counts.saved+counts.missing <= declared, "%s has two results for one artifact", claim.UID)
		if declared > 0 {
			o.accounts[claim] = counts
		}
	}
}

// requireTimeToSave checks that a deletion with a grace period does not cut a save short, unless the client has gone.
func (o *oracle) requireTimeToSave(before pod.State, missing events.ArtifactMissing, now time.Time) {
	if deletion := before.Deletion; deletion != nil && deletion.GracePeriodSeconds > 0 && strings.Contains(missing.Message, "in time") {
		o.require(before.Lapsed || now.Sub(deletion.Deadline()) > longestSave, "%s is given no time to save its artifacts", before.UID())
	}
}

// requireAccounted is asked when a slot is given back, after which its files are gone.
func (o *oracle) requireAccounted(holder events.Claim) {
	s := o.pods.latest[protocol.PodOf(holder)].State
	if s.Attempt.Claim == holder && s.Attempt.Authorized {
		counts := o.accounts[holder]
		o.require(counts.saved+counts.missing == len(podspec.Artifacts(s.Pod)),
			"%s is given back with an artifact of %s that is neither saved nor reported missing", holder.Node, holder.UID)
	}
}

func (o *oracle) requireInputs(pod *corev1.Pod, inputs []events.Input, cachesToo bool) {
	for _, volume := range podspec.FileVolumes(pod) {
		at := slices.IndexFunc(inputs, func(input events.Input) bool { return input.Volume == volume.Name })
		if volume.Cache != "" {
			o.require(at >= 0 || !cachesToo, "%s is started without a choice for its cache", pod.UID)
			continue
		}
		o.require(at >= 0 && len(inputs[at].Trees) > 0, "%s takes a node before it has its inputs", pod.UID)
		for _, tree := range inputs[at].Trees {
			o.require(o.trees[tree.Digest], "%s gets an input that is not in the store", pod.UID)
		}
	}
}

func (o *oracle) cacheCommitted(commit events.Commit) {
	for _, event := range commit.Events {
		if published, is := event.(events.CachePublished); is {
			made := o.generations[published.Tree.Digest]
			o.require(made.key == commit.Name, "the cache %s gets a generation that was made for another key", commit.Name)
			o.require(o.finalPhases[made.uid] == corev1.PodSucceeded, "the cache %s gets a generation from a pod that did not succeed", commit.Name)
			o.require(published.Order > o.published[commit.Name], "the cache %s goes back to an earlier generation", commit.Name)
			o.published[commit.Name] = published.Order
		}
	}
}

// unpublished names a cache that lacks the last generation that was saved for it.
func (o *oracle) unpublished() string {
	for _, key := range slices.Sorted(maps.Keys(o.newest)) {
		if o.published[key] != o.newest[key] {
			return "the cache " + key + " lacks its newest generation"
		}
	}
	return ""
}
