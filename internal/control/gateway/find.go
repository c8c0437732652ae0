package gateway

import (
	"context"
	"encoding/json"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/entity"
)

// findPod reads the log for a pod that has left memory, or whose name a later pod has taken.
func (u *Users) findPod(ctx context.Context, query commands.Get) (entity.Fold[pod.State], error) {
	key, err := keyOf(events.KindPod, query.Namespace, query.Name)
	fold := u.Store.Pods.Get(key)
	isOther := func(s pod.State) bool { return query.UID != "" && query.UID != s.UID() }
	if err == nil && (fold.Seq == 0 || isOther(fold.State) && fold.State.HasHad(query.UID)) {
		fold, err = entity.Recall(ctx, u.Events, pod.Rules{}, key, func(s pod.State) bool { return s.Expired && query.UID == s.UID() })
		err = unavailable(err)
	}
	if s := fold.State; err == nil && (s.Pod == nil || isOther(s) || query.UID == "" && s.Deleted) {
		err = commands.Refuse(commands.NotFound, "pod %q not found", query.Name)
	}
	return fold, err
}

func (u *Users) findNode(ctx context.Context, query commands.Get) (entity.Fold[node.State], error) {
	key := events.NodeKey(query.Name)
	fold, err := u.Store.Nodes.Get(key), checkName(query.Name)
	if query.Namespace != "" || query.UID != "" {
		err = commands.Refuse(commands.Invalid, "a node has no namespace and no uid")
	}
	if err == nil && fold.Seq == 0 {
		fold, err = entity.Recall(ctx, u.Events, node.Rules{}, key, nil)
		err = unavailable(err)
	}
	if err == nil && (!fold.State.Exists() || fold.Archived()) {
		err = commands.Refuse(commands.NotFound, "node %q not found", query.Name)
	}
	return fold, err
}

// podFiles also finds a deleted pod, since its artifacts outlive it.
func (u *Users) podFiles(c command, query commands.Get) ([]byte, error) {
	key, err := keyOf(events.KindPod, query.Namespace, query.Name)
	if err != nil {
		return nil, err
	}
	fold := u.Store.Pods.Get(key)
	isOther := func(s pod.State) bool { return query.UID != "" && query.UID != s.UID() }
	if fold.Seq == 0 || isOther(fold.State) && fold.State.HasHad(query.UID) {
		isWanted := func(s pod.State) bool { return s.Pod != nil && !s.Exists() && query.UID == s.UID() }
		if fold, err = entity.Recall(c.ctx, u.Events, pod.Rules{}, key, isWanted); err != nil {
			return nil, unavailable(err)
		}
	}
	s := fold.State
	if fold.Archived() || s.Pod == nil || isOther(s) {
		if s, err = u.archivedPod(c.ctx, key, query.UID); err != nil {
			return nil, err
		}
	}
	if s.Pod == nil {
		return nil, commands.Refuse(commands.NotFound, "pod %q not found", query.Name)
	}
	return json.Marshal(commands.FilesOfPod{UID: s.UID(), Phase: s.Phase(), PodFiles: s.Files})
}
