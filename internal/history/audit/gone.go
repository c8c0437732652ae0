package audit

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/history/archive"
)

// GonePods gives those of a namespace's pods with the UIDs that are deleted or have expired.
// It reads the history once, whereas ReadStory reads every archive for each pod.
func GonePods(ctx context.Context, source archive.Source, namespace string, uids map[string]bool) (map[string]*corev1.Pod, error) {
	gone, open := map[string]*corev1.Pod{}, map[string]*Story{}
	for commit, err := range Commits(ctx, source, client.LogOptions{Entity: events.PodKey(namespace, "")}) {
		if err == nil {
			err = commit.Flaw()
		}
		if err != nil {
			return nil, err
		}
		if uids[commit.UID] && has[events.PodCreated](commit) {
			open[commit.UID] = &Story{Fold: entity.Fold[pod.State]{Key: commit.Key(), Seq: commit.Prev}, Ends: map[string]int{}}
		}
		story := open[commit.UID]
		if story == nil {
			continue
		}
		story.apply(commit.Commit)
		if story.Fold.State.Pod != nil && !story.Fold.State.Exists() {
			gone[commit.UID] = story.Object()
			delete(open, commit.UID)
		}
		if len(gone) == len(uids) {
			break
		}
	}
	return gone, nil
}
