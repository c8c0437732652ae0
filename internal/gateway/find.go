package gateway

import (
	"context"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/shell"
)

// findPod turns to the log for a pod that has left memory, or whose name another has taken.
func (u *Users) findPod(ctx context.Context, query commands.Get) (shell.Fold[pod.State], error) {
	key, err := keyOf(events.KindPod, query.Namespace, query.Name)
	fold := u.Store.Pods.Get(key)
	isOther := func(s pod.State) bool { return query.UID != "" && query.UID != s.UID() }
	if err == nil && (fold.Seq == 0 || isOther(fold.State) && fold.State.HasHad(query.UID)) {
		fold, err = recall(ctx, u.Events, pod.Rules{}, key, func(s pod.State) bool { return s.Expired && query.UID == s.UID() })
	}
	if s := fold.State; err == nil && (s.Pod == nil || isOther(s) || query.UID == "" && s.Deleted) {
		err = commands.Refuse(commands.NotFound, "pod %q not found", query.Name)
	}
	return fold, err
}

func (u *Users) findNode(ctx context.Context, query commands.Get) (shell.Fold[node.State], error) {
	key := events.NodeKey(query.Name)
	fold, err := u.Store.Nodes.Get(key), checkName(query.Name)
	if query.Namespace != "" || query.UID != "" {
		err = commands.Refuse(commands.Invalid, "a node has no namespace and no uid")
	}
	if err == nil && fold.Seq == 0 {
		fold, err = recall(ctx, u.Events, node.Rules{}, key, func(node.State) bool { return false })
	}
	if err == nil && (!fold.State.Exists() || fold.Archived()) {
		err = commands.Refuse(commands.NotFound, "node %q not found", query.Name)
	}
	return fold, err
}

// recall folds an entity from the log, up to the first state that will do, or else to its end.
func recall[S any](ctx context.Context, log eventlog.Log, rules shell.Rules[S], key events.Key, willDo func(S) bool) (shell.Fold[S], error) {
	fold := shell.Fold[S]{Key: key}
	records, err := log.Load(ctx, key, 0)
	for _, record := range records {
		if fold = fold.Apply(rules, record); willDo(fold.State) {
			break
		}
	}
	return fold, unavailable(err)
}
