package sim

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/fileset"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// The file store is made up: a tree is only a digest, which is in the store or is not.

const (
	uploadName = "source"
	// sharedCache is one pod's key, and the others' fallback.
	sharedCache = "main"
	// longestSave outlasts a grace period, and the time for which a controller waits after that.
	longestSave = 3 * time.Minute
)

// addFiles gives a pod some of what there is to ask for.
func (w *world) addFiles(spec *podSpec) {
	if w.random.IntN(3) > 0 {
		spec.options["artifacts"] = pick(w, "/out", "/out /*.xml")
	}
	if w.random.IntN(3) == 0 {
		spec.options["keep-on-failure"] = pick(w, "5s", "1m", "20m")
	}
	if w.random.IntN(6) == 0 {
		spec.options["lease"] = "40s"
	}
	if spec.runFor > 0 {
		spec.runFor = w.between(latency, time.Minute).Round(time.Millisecond)
	}
	for _, attributes := range []map[string]string{
		{podspec.UploadAttribute: uploadName},
		pick(w, map[string]string{podspec.CacheAttribute: sharedCache},
			map[string]string{podspec.CacheAttribute: spec.name, podspec.FallbackAttribute: sharedCache}),
		{podspec.ArtifactsOfAttribute: "pod/a"},
	} {
		if w.random.IntN(2) == 0 && (attributes[podspec.ArtifactsOfAttribute] == "" || spec.name == "b") {
			spec.volumes = append(spec.volumes, corev1.Volume{
				Name:         fmt.Sprint("volume", len(spec.volumes)),
				VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: podspec.Driver, VolumeAttributes: attributes}},
			})
		}
	}
}

// scheduleFiles has users replace the upload, delete the cache, and debug pods.
func (w *world) scheduleFiles(within time.Duration) {
	for at := w.between(latency, within/4); at < within; at += w.between(time.Second, within) {
		tree := events.Tree{Digest: w.newID("upload-")}
		w.oracle.trees[tree.Digest] = true
		debug := protocol.DebugPod{Key: events.PodKey(namespace, pick(w, "a", "b"))}
		debug.OnHost = w.ownsHosts && w.oneIn(2)
		debug.Container.Name = w.newID("debug-")
		stored := events.UploadStored{Tree: tree}
		w.commandAfter(at, fileset.Store{Key: events.UploadKey(namespace, uploadName), UID: tree.Digest, UploadStored: stored})
		w.commandAfter(w.between(time.Second, within), debug)
	}
	if w.oneIn(4) {
		w.commandAfter(w.between(time.Second, within), fileset.Delete{Key: events.CacheKey(namespace, sharedCache)})
	}
}

// gather is ready when it is asked a second time.
func (w *world) gather(_ events.Key, uid string) (tree events.Tree, ready bool, _ error) {
	tree.Digest = "artifacts-of-" + uid
	ready, w.oracle.trees[tree.Digest] = w.oracle.trees[tree.Digest], true
	return tree, ready, nil
}

// hasToSave reports whether the final status waits for the file store.
func (c *container) hasToSave() bool {
	return len(podspec.Artifacts(c.Pod))+len(podspec.FileVolumes(c.Pod)) > 0
}

// save takes a while, in which the machine, the agent or the controller may die.
func (c *container) save(phase corev1.PodPhase, state corev1.ContainerState) {
	m := c.machine
	c.saving = true
	c.become(c.phase, state)
	m.after(m.pause(longestSave), func() {
		if !c.current() {
			m.reach(saveCutShort)
			return
		}
		c.results = c.store(phase)
		c.become(phase, state)
	})
}

func (c *container) store(phase corev1.PodPhase) (results workload.Results) {
	m := c.machine
	results.EndedFirst = !c.cutShort
	put := func() events.Tree {
		tree := events.Tree{Digest: m.newID("tree-")}
		m.oracle.trees[tree.Digest] = true
		return tree
	}
	for _, artifact := range podspec.Artifacts(c.Pod) {
		if m.strikes(saveFails) {
			results.Missing = append(results.Missing, events.ArtifactMissing{Artifact: artifact, Message: "the store is full"})
		} else {
			results.Saved = append(results.Saved, events.ArtifactSaved{Artifact: artifact, Tree: put()})
		}
	}
	for _, volume := range podspec.FileVolumes(c.Pod) {
		switch {
		case volume.Cache == "" || phase != corev1.PodSucceeded || c.cutShort:
		case m.strikes(saveFails):
			results.CachesNotSaved = append(results.CachesNotSaved, events.CacheNotSaved{Volume: volume.Name, Message: "the store is full"})
		default:
			tree := put()
			m.oracle.generations[tree.Digest] = generation{key: volume.Cache, uid: c.Claim.UID}
			results.CachesSaved = append(results.CachesSaved, events.CacheSaved{Volume: volume.Name, Tree: tree})
		}
	}
	return results
}

// ephemeralStatuses shows each debug container as running for good.
func (c *container) ephemeralStatuses() (statuses []corev1.ContainerStatus) {
	for _, spec := range c.Pod.Spec.EphemeralContainers {
		running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
		statuses = append(statuses, corev1.ContainerStatus{Name: spec.Name, State: running})
	}
	return statuses
}

// awaitsInput reports whether a pod is right to wait: its upload is not there, or the pod that it needs has not finished.
func (w *world) awaitsInput(pod *corev1.Pod) bool {
	for _, volume := range podspec.FileVolumes(pod) {
		if volume.Upload != "" && !w.oracle.fileSets.latest[events.UploadKey(namespace, volume.Upload)].State.Exists() {
			return true
		}
		if name, needs := strings.CutPrefix(volume.ArtifactsOf, podspec.JobPrefix); needs {
			if producer := w.oracle.jobs.latest[events.JobKey(pod.Namespace, name)].State; !producer.Exists() || producer.Finished() == "" {
				return true
			}
		}
		if name, needs := strings.CutPrefix(volume.ArtifactsOf, "pod/"); needs {
			if producer := w.oracle.pods.latest[events.PodKey(namespace, name)].State; !producer.Exists() || producer.Final == nil {
				return true
			}
		}
	}
	return false
}
