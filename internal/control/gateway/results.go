package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

var errStrangeResult = errors.New("the report names an artifact or a cache that the pod does not have, or names one twice")

func hasResults(r workload.Results) bool {
	return len(r.Saved)+len(r.Missing)+len(r.CachesSaved)+len(r.CachesNotSaved)+len(r.CachesNotFilled) > 0
}

// vetResults allows one result for each artifact and cache of the pod, with its tree in the right scope.
func vetResults(r workload.Results, s pod.State) error {
	if !hasResults(r) {
		return nil
	}
	artifacts, caches := map[events.Artifact]string{}, map[string]string{}
	for _, artifact := range podspec.Artifacts(s.Pod) {
		artifacts[artifact] = files.PodScope(s.Pod.Name, s.UID())
	}
	for _, volume := range podspec.FileVolumes(s.Pod) {
		if volume.Cache != "" {
			caches[volume.Name] = files.CacheScope(volume.Cache)
		}
	}
	filled := maps.Clone(caches)
	if slices.ContainsFunc(r.CachesNotFilled, func(c workload.CacheNotFilled) bool { return !tickOff(filled, c.Volume, nil) }) ||
		slices.ContainsFunc(r.Saved, func(e events.ArtifactSaved) bool { return !tickOff(artifacts, e.Artifact, &e.Tree) }) ||
		slices.ContainsFunc(r.Missing, func(e events.ArtifactMissing) bool { return !tickOff(artifacts, e.Artifact, nil) }) ||
		slices.ContainsFunc(r.CachesSaved, func(e events.CacheSaved) bool { return !tickOff(caches, e.Volume, &e.Tree) }) ||
		slices.ContainsFunc(r.CachesNotSaved, func(e events.CacheNotSaved) bool { return !tickOff(caches, e.Volume, nil) }) {
		return errStrangeResult
	}
	return nil
}

// tickOff reports whether a name had yet to get its result, and any tree is in its scope.
func tickOff[Name comparable](scopes map[Name]string, name Name, tree *events.Tree) bool {
	scope, open := scopes[name]
	delete(scopes, name)
	return open && (tree == nil || tree.Scope == scope)
}

// settleResults keeps each saved tree for the commit, and turns one that the store does not have into a failure.
func (c *Cells) settleResults(ctx context.Context, s pod.State, reported workload.Results) (r workload.Results, err error) {
	r.Missing, r.CachesNotSaved = reported.Missing, reported.CachesNotSaved
	left := c.Files.MaxPerPod
	problem := func(tree events.Tree, recorded bool) string {
		if !recorded && tree.Size > left {
			return fmt.Sprintf("the pod's files have more than %d bytes together, which is files.maxPerPod", c.Files.MaxPerPod)
		}
		refused := c.Files.Keep(ctx, s.Pod.Namespace, tree, false)
		if commands.CodeOf(refused) == commands.Unavailable {
			err = refused
		}
		if refused != nil && !recorded {
			return refused.Error()
		}
		left -= tree.Size
		return ""
	}
	for _, saved := range reported.Saved {
		if why := problem(saved.Tree, slices.Contains(s.Files.Saved, saved)); why != "" {
			r.Missing = append(r.Missing, events.ArtifactMissing{Artifact: saved.Artifact, Message: why})
		} else {
			r.Saved = append(r.Saved, saved)
		}
	}
	for _, saved := range reported.CachesSaved {
		if why := problem(saved.Tree, slices.Contains(s.Files.CachesSaved, saved)); why != "" {
			r.CachesNotSaved = append(r.CachesNotSaved, events.CacheNotSaved{Volume: saved.Volume, Message: why})
		} else {
			r.CachesSaved = append(r.CachesSaved, saved)
		}
	}
	for _, empty := range reported.CachesNotFilled {
		empty.Message = agentrpc.Clip(cmp.Or(empty.Message, "the node gave no reason"))
		r.CachesNotFilled = append(r.CachesNotFilled, empty)
	}
	for i := range r.Missing {
		r.Missing[i].Message = agentrpc.Clip(r.Missing[i].Message)
	}
	for i := range r.CachesNotSaved {
		r.CachesNotSaved[i].Message = agentrpc.Clip(r.CachesNotSaved[i].Message)
	}
	return r, err
}
