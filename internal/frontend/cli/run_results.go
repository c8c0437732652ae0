package cli

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// collect tells what an ended pod has left, fetches the downloads, and waits until the next pod would find its caches.
func (j *podRun) collect(state commands.PodState) error {
	if len(podspec.Artifacts(j.manifest))+len(j.files.cacheFlags) == 0 {
		return nil
	}
	results, err := j.client.PodFiles(j.cmd.Context(), j.pod)
	if err != nil {
		return fmt.Errorf("ask for the files of pod/%s: %w", j.pod.Name, err)
	}
	j.warnOfLacks(results.PodFiles, state)
	var failures []error
	for _, wanted := range j.files.downloads {
		if err := j.download(wanted, results); err != nil {
			failures = append(failures, err)
		}
	}
	if j.cmd.Context().Err() != nil {
		return j.cmd.Context().Err()
	}
	if len(results.CachesSaved) > 0 && state.Phase == corev1.PodSucceeded {
		// A pod gives its cell back only once its caches are published.
		_, err = awaitState(j.cmd, j.client, j.pod, func(s commands.PodState) bool { return s.Stage == commands.StageFinished })
	}
	return cmp.Or(report(j.cmd.ErrOrStderr(), failures), err)
}

func (j *podRun) warnOfLacks(results commands.PodFiles, state commands.PodState) {
	stderr := j.cmd.ErrOrStderr()
	for i, missing := range results.Missing {
		// The pod's own message names the first, if that is why it has failed.
		if i > 0 || state.Reason != "ArtifactsNotSaved" {
			warn(stderr, "%v", notSaved(missing))
		}
	}
	for _, saved := range results.Saved {
		if saved.Tree.Entries == 0 {
			warn(stderr, "%s matched nothing", saved.Path)
		}
	}
	for _, volume := range podspec.FileVolumes(j.manifest) {
		for _, cache := range results.CachesNotSaved {
			if cache.Volume == volume.Name {
				warn(stderr, "the cache %s was not saved: %s", volume.Cache, cache.Message)
			}
		}
	}
}

// download passes over an artifact that is missing or empty, of which the user has been told.
func (j *podRun) download(wanted download, results commands.FilesOfPod) error {
	at := slices.IndexFunc(results.Saved, func(saved events.ArtifactSaved) bool { return saved.Path == wanted.path })
	if at < 0 || results.Saved[at].Tree.Entries == 0 {
		return nil
	}
	tree := results.Saved[at].Tree
	options := client.DownloadOptions{Namespace: j.pod.Namespace, Path: baseOf(wanted.path), Rename: true}
	if err := fetchTree(j.cmd, j.client, wanted.path, tree, wanted.local, options); err != nil {
		return fmt.Errorf("%w\nto fetch it again: cellactor artifacts get %s%s %s --uid %s -o DIR",
			err, j.pod.Name, namespaceWords(j.pod.Namespace), shellWord(wanted.path), results.UID)
	}
	j.note(j.cmd, "downloaded %s to %s: %s", wanted.path, wanted.local, treeSize(tree))
	return nil
}
