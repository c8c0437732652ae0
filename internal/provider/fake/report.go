package fake

import (
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// report gives the phase that it has reported. A final status stays as it first was, but for its ephemeral containers.
func (r *pretendRuntime) report(p *pretendPod, stopped bool) corev1.PodPhase {
	p.reporting.Lock()
	defer p.reporting.Unlock()
	status := workload.Status{PodStatus: p.status(stopped)}
	if p.final == nil && podspec.IsFinal(status.Phase) {
		status.Results = r.results(p, status.Phase == corev1.PodSucceeded && !stopped)
		p.final = new(status)
	}
	if p.final != nil {
		status = *p.final
	}
	status.EphemeralContainerStatuses = p.ephemerals
	r.observer.Status(p.claim, status)
	return status.Phase
}

// results are empty trees, since nothing has run. They are really in the store. A cache that was given files has not changed.
func (r *pretendRuntime) results(p *pretendPod, succeeded bool) (results workload.Results) {
	store := files.Remote{Call: func(ctx context.Context, request files.Request) (files.Response, error) {
		return r.observer.Files(ctx, p.claim, request)
	}}
	for _, artifact := range p.artifacts {
		if tree, err := store.Save(r.life, files.PodScope(p.claim.Pod, p.claim.UID), filetree.Concat()); err != nil {
			results.Missing = append(results.Missing, events.ArtifactMissing{Artifact: artifact, Message: err.Error()})
		} else {
			results.Saved = append(results.Saved, events.ArtifactSaved{Artifact: artifact, Tree: tree})
		}
	}
	if !succeeded {
		return results
	}
	for _, v := range p.newCaches {
		if tree, err := store.Save(r.life, files.CacheScope(v.Cache), filetree.Concat()); err != nil {
			results.CachesNotSaved = append(results.CachesNotSaved, events.CacheNotSaved{Volume: v.Name, Message: err.Error()})
		} else {
			results.CachesSaved = append(results.CachesSaved, events.CacheSaved{Volume: v.Name, Tree: tree})
		}
	}
	return results
}

func newCaches(w workload.Workload) []podspec.FileVolume {
	return slices.DeleteFunc(podspec.FileVolumes(w.Pod), func(v podspec.FileVolume) bool {
		isReadOnly := func(spec corev1.Volume) bool { return spec.Name == v.Name && podspec.IsTrue(spec.CSI.ReadOnly) }
		isNew := func(input events.Input) bool { return input.Volume == v.Name && len(input.Trees) == 0 }
		return v.Cache == "" || slices.ContainsFunc(w.Pod.Spec.Volumes, isReadOnly) || !slices.ContainsFunc(w.Inputs, isNew)
	})
}

// Update ends each new ephemeral container at once, with the code of its "exit N" or else with 0.
func (r *pretendRuntime) Update(w workload.Workload) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.find(w.Claim); p != nil && len(w.Pod.Spec.EphemeralContainers) > 0 {
		go func() {
			p.addEphemerals(w.Pod.Spec.EphemeralContainers)
			r.report(p, false)
		}()
	}
}

func (p *pretendPod) addEphemerals(all []corev1.EphemeralContainer) {
	p.reporting.Lock()
	defer p.reporting.Unlock()
	for _, wanted := range all[min(len(p.ephemerals), len(all)):] {
		spec := corev1.Container(wanted.EphemeralContainerCommon)
		if words := scriptOf(spec); len(words) > 0 && words[0] == "exit" {
			code, _ := strconv.ParseUint(words[1], 10, 8)
			p.exits = withEntry(p.exits, spec.Name, int32(code))
		}
		p.ephemerals = append(slices.Clip(p.ephemerals), p.container(spec, true))
	}
}
