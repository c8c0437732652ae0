package audit

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/history/archive"
)

// A Batch is the pods that a selector picks.
type Batch struct {
	// Namespace is empty for all.
	Namespace string
	// Listed are the matching pods that the controller still has.
	Listed  []*corev1.Pod
	Matches func(entity.Fold[pod.State]) bool
}

// Since is before the oldest listed pod was created, and zero if there is none.
func (b Batch) Since() time.Time {
	if len(b.Listed) == 0 {
		return time.Time{}
	}
	oldest := slices.MinFunc(b.Listed, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return oldest.CreationTimestamp.Time
}

// Expired gives the matching pods that have expired, and that were still listed when the oldest pod of
// Listed was created. If Listed is empty, the last matching pod to end counts as that oldest pod.
func (b Batch) Expired(ctx context.Context, source archive.Source) ([]entity.Fold[pod.State], error) {
	listed := map[string]bool{}
	for _, p := range b.Listed {
		listed[string(p.UID)] = true
	}
	var expired []entity.Fold[pod.State]
	// start is the creation of the pod that marks the batch's beginning.
	var start uint64
	// open has the pods whose creation has been read, and not their end.
	open := map[events.Key]entity.Fold[pod.State]{}
	for commit, err := range Commits(ctx, source, client.LogOptions{Entity: events.PodKey(b.Namespace, ""), Since: b.Since()}) {
		if err == nil {
			err = commit.Flaw()
		}
		if err != nil {
			return nil, err
		}
		key := commit.Key()
		fold, isOpen := open[key]
		switch created := has[events.PodCreated](commit); {
		case listed[commit.UID]:
			if created && start == 0 {
				start = commit.Seq
			}
			continue
		case created:
			fold = entity.Fold[pod.State]{Key: key, Seq: commit.Prev}.ApplyCommit(pod.Rules{}, commit.Commit)
		case isOpen:
			fold = fold.ApplyCommit(pod.Rules{}, commit.Commit)
		case has[events.PodExpired](commit):
			if fold, err = podThrough(ctx, source, key, commit.Seq); err != nil {
				return nil, err
			}
		default:
			continue
		}
		if fold.Quarantine != "" {
			return nil, fmt.Errorf("%s: %s", key, fold.Quarantine)
		}
		if fold.State.Exists() {
			open[key] = fold
			continue
		}
		delete(open, key)
		if fold.State.Pod == nil || !b.Matches(fold) {
			continue
		}
		if len(b.Listed) == 0 {
			start = fold.State.CreatedSeq()
		}
		if fold.State.Expired {
			expired = append(expired, fold)
		}
	}
	return slices.DeleteFunc(expired, func(fold entity.Fold[pod.State]) bool { return fold.Seq < start }), nil
}

func has[E events.Event](commit *Commit) bool {
	return slices.ContainsFunc(commit.Events, func(event events.Event) bool {
		_, is := event.(E)
		return is
	})
}

// podThrough folds a name's history up to a commit.
func podThrough(ctx context.Context, source archive.Source, key events.Key, seq uint64) (entity.Fold[pod.State], error) {
	fold := entity.Fold[pod.State]{Key: key}
	for record, err := range source.Records(ctx, client.LogOptions{Entity: key}) {
		if err != nil || record.Seq > seq {
			return fold, err
		}
		fold = fold.Apply(pod.Rules{}, record)
	}
	return fold, nil
}
