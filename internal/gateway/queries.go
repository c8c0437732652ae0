package gateway

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/nats-io/nats.go"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/access"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/view"
)

// maxQueries bounds the queries being answered, and so their memory.
const maxQueries = 256

func (u *Users) onQuery(msg *nats.Msg) {
	u.serveAside(msg, &u.queries, maxQueries, func(c command) ([]byte, error) { return u.query(c, msg.Subject) })
}

func (u *Users) query(c command, subject string) ([]byte, error) {
	ctx := c.ctx
	switch subject {
	case commands.GetPod:
		return answer(c, u.getPod(ctx))
	case commands.ListPods:
		return answer(c, u.listPods(ctx))
	case commands.PodOutlook:
		return answer(c, u.podOutlook(ctx))
	case commands.TopPods:
		return answer(c, u.topPods(ctx))
	case commands.ListUsers:
		return answer(c, u.listUsers(c))
	case commands.GetNode:
		return answer(c, u.getNode(ctx))
	case commands.ListNodes:
		return answer(c, u.listNodes)
	case commands.GetDaemonSet:
		return answer(c, u.getDaemonSet)
	case commands.ListDaemonSets:
		return answer(c, u.listDaemonSets)
	case commands.TopNodes:
		return answer(c, u.topNodes(ctx))
	case commands.GetSecret:
		return answer(c, u.getValues(ctx, events.KindSecret))
	case commands.ListSecrets:
		return answer(c, u.listValues(ctx, events.KindSecret, "SecretList"))
	case commands.GetConfigMap:
		return answer(c, u.getValues(ctx, events.KindConfigMap))
	case commands.ListConfigMaps:
		return answer(c, u.listValues(ctx, events.KindConfigMap, "ConfigMapList"))
	}
	return nil, commands.Refuse(commands.Invalid, "there is no query %q", subject)
}

func answer[Q any](c command, handle func(Q) ([]byte, error)) ([]byte, error) {
	var query Q
	if err := manifest.Document(c.body, &query); err != nil {
		return nil, err
	}
	var err error
	switch q := any(query).(type) {
	case commands.Get:
		err = access.CheckNamespace(c.user, cmp.Or(q.Namespace, commands.DefaultNamespace))
	case commands.List:
		err = access.CheckNamespace(c.user, q.Namespace)
	}
	if err != nil {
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

func (u *Users) getPod(ctx context.Context) func(commands.Get) ([]byte, error) {
	return func(query commands.Get) ([]byte, error) {
		fold, err := u.findPod(ctx, query)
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

func (u *Users) getNode(ctx context.Context) func(commands.Get) ([]byte, error) {
	return func(query commands.Get) ([]byte, error) {
		fold, err := u.findNode(ctx, query)
		if err != nil {
			return nil, err
		}
		return showNode(fold)
	}
}

func (u *Users) listNodes(query commands.List) ([]byte, error) {
	if query.Namespace != "" {
		return nil, commands.RefuseField("namespace", "nodes have none")
	}
	return list(&u.Store.Nodes, "NodeList", query, showNode, func(fold shell.Fold[node.State]) (labels.Set, bool) {
		if !fold.State.Exists() || fold.State.Terminated {
			return nil, false
		}
		return fold.State.Labels(), true
	})
}
