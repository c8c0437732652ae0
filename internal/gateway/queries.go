package gateway

import (
	"context"
	"encoding/json"

	"github.com/nats-io/nats.go"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/view"
)

// maxQueries bounds the queries being answered, and so their memory.
const maxQueries = 256

func (u *Users) onQuery(msg *nats.Msg) {
	if msg.Reply != "" {
		u.serveAside(msg, &u.queries, maxQueries, func(ctx context.Context) ([]byte, error) { return u.query(ctx, msg) })
	}
}

func (u *Users) query(ctx context.Context, msg *nats.Msg) ([]byte, error) {
	if _, err := u.originOf(msg); err != nil {
		return nil, err
	}
	switch msg.Subject {
	case commands.GetPod:
		return answer(msg.Data, u.getPod(ctx))
	case commands.ListPods:
		return answer(msg.Data, u.listPods(ctx))
	case commands.PodOutlook:
		return answer(msg.Data, u.podOutlook(ctx))
	case commands.TopPods:
		return answer(msg.Data, u.topPods(ctx))
	case commands.GetNode:
		return answer(msg.Data, u.getNode)
	case commands.ListNodes:
		return answer(msg.Data, u.listNodes)
	case commands.GetDaemonSet:
		return answer(msg.Data, u.getDaemonSet)
	case commands.ListDaemonSets:
		return answer(msg.Data, u.listDaemonSets)
	case commands.TopNodes:
		return answer(msg.Data, u.topNodes(ctx))
	case commands.GetSecret:
		return answer(msg.Data, u.getValues(ctx, events.KindSecret))
	case commands.ListSecrets:
		return answer(msg.Data, u.listValues(ctx, events.KindSecret, "SecretList"))
	case commands.GetConfigMap:
		return answer(msg.Data, u.getValues(ctx, events.KindConfigMap))
	case commands.ListConfigMaps:
		return answer(msg.Data, u.listValues(ctx, events.KindConfigMap, "ConfigMapList"))
	}
	return nil, commands.Refuse(commands.Invalid, "there is no query %q", msg.Subject)
}

func answer[Q any](body []byte, handle func(Q) ([]byte, error)) ([]byte, error) {
	var query Q
	if err := manifest.Document(body, &query); err != nil {
		return nil, err
	}
	return handle(query)
}

func encode[T any](value T) ([]byte, error) { return json.Marshal(value) }

func (u *Users) showPod(ctx context.Context, fold shell.Fold[pod.State]) ([]byte, error) {
	object, err := u.withMessages(ctx, view.Pod(fold))
	if err != nil {
		return nil, err
	}
	return encode(object)
}

func (u *Users) findPod(query commands.Get) (shell.Fold[pod.State], error) {
	key, err := keyOf(events.KindPod, query.Namespace, query.Name)
	fold := u.Store.Pods.Get(key)
	if err == nil && ((query.UID == "" && !fold.State.Exists()) || (query.UID != "" && query.UID != fold.State.UID())) {
		err = commands.Refuse(commands.NotFound, "pod %q not found", query.Name)
	}
	return fold, err
}

func (u *Users) getPod(ctx context.Context) func(commands.Get) ([]byte, error) {
	return func(query commands.Get) ([]byte, error) {
		fold, err := u.findPod(query)
		if err != nil {
			return nil, err
		}
		return u.showPod(ctx, fold)
	}
}

func (u *Users) listPods(ctx context.Context) func(commands.List) ([]byte, error) {
	return func(query commands.List) ([]byte, error) {
		show := func(fold shell.Fold[pod.State]) ([]byte, error) { return u.showPod(ctx, fold) }
		return list(&u.Store.Pods, "PodList", query, show, func(fold shell.Fold[pod.State]) (labels.Set, bool) {
			if !fold.State.Exists() {
				return nil, false
			}
			return fold.State.Pod.Labels, true
		})
	}
}

func showNode(fold shell.Fold[node.State]) ([]byte, error) { return encode(view.Node(fold)) }

func (u *Users) getNode(query commands.Get) ([]byte, error) {
	if query.Namespace != "" || query.UID != "" {
		return nil, commands.Refuse(commands.Invalid, "a node has no namespace and no uid")
	}
	if err := checkName(query.Name); err != nil {
		return nil, err
	}
	fold := u.Store.Nodes.Get(events.NodeKey(query.Name))
	if !fold.State.Exists() {
		return nil, commands.Refuse(commands.NotFound, "node %q not found", query.Name)
	}
	return showNode(fold)
}

func (u *Users) listNodes(query commands.List) ([]byte, error) {
	if query.Namespace != "" {
		return nil, commands.RefuseField("namespace", "nodes have none")
	}
	return list(&u.Store.Nodes, "NodeList", query, showNode, func(fold shell.Fold[node.State]) (labels.Set, bool) {
		if !fold.State.Exists() || fold.State.Terminated {
			return nil, false
		}
		return view.Node(fold).Labels, true
	})
}
