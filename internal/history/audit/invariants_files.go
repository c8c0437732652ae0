package audit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
)

// podFiles is the part of a podModel that is about files.
type podFiles struct {
	declared []events.Artifact
	// owed are the artifacts that the attempt has yet to save or report, and unoffered the caches that it has yet to publish.
	owed      []events.Artifact
	unoffered []string
	// anyMissing is about the attempt too.
	anyMissing, kept, wasKept bool
}

// checkFiles sees every event of a pod, and reports whether the event is about files alone.
func (p *podModel) checkFiles(v *verdict, event events.Event) bool {
	f := &p.files
	switch e := event.(type) {
	case events.InputsChosen:
		isChoice := slices.ContainsFunc(e.Inputs, func(input events.Input) bool { return input.NotFilled == "" })
		v.require(!p.finished && (!isChoice || !p.active() || !p.authorized), "the pod has finished, or may have started already")
	case events.ArtifactSaved:
		f.account(v, e.Artifact)
	case events.ArtifactMissing:
		f.account(v, e.Artifact)
		f.anyMissing = true
	case events.CacheSaved:
		v.require(p.active() && p.authorized && !p.finished && !p.leaving, "the pod is not running to its own end")
		f.unoffered = append(f.unoffered, e.Volume)
	case events.CacheNotSaved:
		v.require(p.active() && p.authorized, "the pod has not been allowed to start")
	case events.CacheOffered:
		v.require(p.finished && slices.Contains(f.unoffered, e.Volume), "the pod has not finished with that cache saved")
		f.unoffered = slices.DeleteFunc(f.unoffered, func(volume string) bool { return volume == e.Volume })
	case events.CellKept:
		v.require(p.finished && p.active() && !f.kept, "the pod has not just finished on a node")
		f.kept, f.wasKept = true, true
	case events.KeepEnded:
		v.require(f.kept, "the pod keeps no node")
		f.kept = false
	default:
		f.checkLife(v, event)
		return false
	}
	return true
}

func (f *podFiles) account(v *verdict, artifact events.Artifact) {
	v.require(slices.Contains(f.owed, artifact), "no attempt that may have run owes that artifact")
	f.owed = slices.DeleteFunc(f.owed, func(owed events.Artifact) bool { return owed == artifact })
}

func (f *podFiles) checkLife(v *verdict, event events.Event) {
	switch e := event.(type) {
	case events.StartAuthorized:
		f.owed, f.anyMissing = slices.Clone(f.declared), false
	case events.PodFinished:
		succeeded := e.Phase == corev1.PodSucceeded
		v.require(!succeeded || len(f.owed) == 0 && !f.anyMissing, "the pod succeeds without all of its artifacts")
		v.require(succeeded || len(f.unoffered) == 0, "the pod fails, and has saved a cache")
	case events.AttemptEnded:
		v.require(len(f.owed) == 0, "an artifact is neither saved nor reported missing")
		v.require(!f.kept, "the pod still keeps its node")
	case events.Unbound:
		v.require(len(f.unoffered) == 0, "a saved cache has not been offered")
	}
}
