// Package inputs decides what a pod's volumes are filled with. The controller and the simulator both use it.
package inputs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// A Check says why the file store no longer has a tree, and gives "" if it has. A nil Check finds every tree.
type Check func(namespace string, tree events.Tree) (gone string)

// A Gather gives the one tree that has the artifacts of a Complete Job. It does not wait for that tree to be made.
type Gather func(job events.Key, uid string) (tree events.Tree, ready bool, err error)

// Sources gives the entities that a volume may be filled from, the preferred one first.
func Sources(namespace string, volume podspec.FileVolume) []events.Key {
	switch {
	case volume.Upload != "":
		return []events.Key{events.UploadKey(namespace, volume.Upload)}
	case strings.HasPrefix(volume.ArtifactsOf, podspec.JobPrefix):
		return []events.Key{events.JobKey(namespace, strings.TrimPrefix(volume.ArtifactsOf, podspec.JobPrefix))}
	case volume.ArtifactsOf != "":
		return []events.Key{events.PodKey(namespace, strings.TrimPrefix(volume.ArtifactsOf, "pod/"))}
	case volume.Fallback != "":
		return []events.Key{events.CacheKey(namespace, volume.Cache), events.CacheKey(namespace, volume.Fallback)}
	}
	return []events.Key{events.CacheKey(namespace, volume.Cache)}
}

// Choose answers at once. With an answer that is Waiting or Impossible, it also gives the entity that is in the way.
func Choose(
	store *readmodel.Store, question protocol.ChooseInputs, check Check, gather Gather,
) (answer protocol.InputsAnswer, awaited events.Key) {
	if check == nil {
		check = func(string, events.Tree) string { return "" }
	}
	for _, volume := range podspec.FileVolumes(question.Pod) {
		isChosen := slices.ContainsFunc(question.Chosen, func(input events.Input) bool { return input.Volume == volume.Name })
		if isChosen || (volume.Cache != "") != question.Caches {
			continue
		}
		input := events.Input{Volume: volume.Name}
		for _, source := range Sources(question.Pod.Namespace, volume) {
			trees, waiting, impossible := treesOf(store, source, check, gather)
			if len(trees) > 0 {
				input.From, input.Trees = string(source.Kind)+"/"+source.Name, trees
				break
			}
			switch {
			case question.Caches: // A pod can do without its cache.
			case impossible != "":
				return protocol.InputsAnswer{Impossible: fmt.Sprintf("the volume %s cannot be filled: %s", volume.Name, impossible)}, source
			case answer.Waiting == "":
				answer.Waiting, awaited = fmt.Sprintf("the volume %s waits for %s", volume.Name, waiting), source
			}
		}
		if question.Caches || len(input.Trees) > 0 {
			answer.Inputs = append(answer.Inputs, input)
		}
	}
	return answer, awaited
}

func treesOf(store *readmodel.Store, source events.Key, check Check, gather Gather) (trees []events.Tree, waiting, impossible string) {
	switch source.Kind {
	case events.KindPod:
		return artifactsOf(store, source, check)
	case events.KindJob:
		return artifactsOfJob(store, source, check, gather)
	}
	s := store.FileSets[source.Kind].Get(source).State
	name := fmt.Sprintf("the %s %s", source.Kind, source.Name)
	switch {
	case s.Removed != "":
		return nil, name + ", which " + s.Removed.Phrase(), ""
	case !s.Exists():
		return nil, name + ", which does not exist", ""
	}
	if gone := check(source.Namespace, s.Tree); gone != "" {
		return nil, "", name + " " + gone
	}
	return []events.Tree{s.Tree}, "", ""
}

func artifactsOf(store *readmodel.Store, source events.Key, check Check) (trees []events.Tree, waiting, impossible string) {
	s, name := store.Pods.Get(source).State, "the pod "+source.Name
	switch {
	case !s.Exists():
		return nil, name + ", which does not exist or has expired", ""
	case s.Final == nil:
		return nil, name + " to finish", ""
	case s.Final.Phase != corev1.PodSucceeded:
		return nil, "", name + " has failed"
	case len(s.Files.Saved) == 0:
		return nil, "", name + " declares no artifacts"
	}
	for _, saved := range s.Files.Saved {
		if gone := check(source.Namespace, saved.Tree); gone != "" {
			return nil, "", fmt.Sprintf("the artifact %q of %s %s", saved.Path, name, gone)
		}
		trees = append(trees, saved.Tree)
	}
	return trees, "", ""
}

func artifactsOfJob(store *readmodel.Store, source events.Key, check Check, gather Gather) (_ []events.Tree, waiting, impossible string) {
	s, name := store.Jobs.Get(source).State, "the Job "+source.Name
	switch {
	case !s.Exists() || s.Deleting():
		return nil, name + ", which does not exist", ""
	case s.Finished() == "":
		return nil, name + " to finish", ""
	case s.Finished() != batchv1.JobComplete:
		return nil, "", name + " has failed"
	}
	tree, ready, err := gather(source, s.UID())
	switch {
	case err != nil:
		return nil, "", fmt.Sprintf("the artifacts of %s cannot be gathered: %v", name, err)
	case !ready:
		return nil, "the artifacts of " + name + " to be gathered", ""
	}
	if gone := check(source.Namespace, tree); gone != "" {
		return nil, "", fmt.Sprintf("the tree with the artifacts of %s %s", name, gone)
	}
	return []events.Tree{tree}, "", ""
}

// IsNews reports whether an answer is to be given at once. A pod may also wait for what is impossible, until it has been made anew.
func IsNews(answer protocol.InputsAnswer, question protocol.ChooseInputs) bool {
	why := cmp.Or(answer.Impossible, answer.Waiting)
	return why == "" || why != question.Waiting || len(answer.Inputs) > 0
}
