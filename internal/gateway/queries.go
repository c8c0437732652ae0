package gateway

import (
	"encoding/json"
	"strings"

	"github.com/nats-io/nats.go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/manifest"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/view"
)

// A page ends at whichever limit comes first.
const (
	maxPageItems = 500
	maxPageBytes = 512 << 10
)

func (u *Users) onQuery(msg *nats.Msg) {
	if msg.Reply == "" {
		return
	}
	body, err := u.query(msg)
	if err == nil {
		err = msg.Respond(body)
	}
	if err != nil {
		u.reply(msg, refusal(err))
	}
}

func (u *Users) query(msg *nats.Msg) (_ []byte, err error) {
	defer survive(u.Log, msg, &err)
	if _, err := u.originOf(msg); err != nil {
		return nil, err
	}
	switch msg.Subject {
	case commands.GetPod:
		return answer(msg.Data, u.getPod)
	case commands.GetNode:
		return answer(msg.Data, u.getNode)
	case commands.ListPods:
		return answer(msg.Data, u.listPods)
	case commands.ListNodes:
		return answer(msg.Data, u.listNodes)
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

func (u *Users) getPod(query commands.Get) ([]byte, error) {
	key, err := podKey(query.Namespace, query.Name)
	if err != nil {
		return nil, err
	}
	fold := u.Store.Pods.Get(key)
	if (query.UID == "" && !fold.State.Exists()) || (query.UID != "" && query.UID != fold.State.UID()) {
		return nil, commands.Refuse(commands.NotFound, "pod %q not found", query.Name)
	}
	return json.Marshal(view.Pod(fold))
}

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
	return json.Marshal(view.Node(fold))
}

func (u *Users) listPods(query commands.List) ([]byte, error) {
	return list(&u.Store.Pods, "PodList", query, view.Pod, func(fold shell.Fold[pod.State]) (labels.Set, bool) {
		if !fold.State.Exists() || (query.Namespace != "" && query.Namespace != fold.Key.Namespace) {
			return nil, false
		}
		return fold.State.Pod.Labels, true
	})
}

func (u *Users) listNodes(query commands.List) ([]byte, error) {
	if query.Namespace != "" {
		return nil, commands.RefuseField("namespace", "nodes have none")
	}
	return list(&u.Store.Nodes, "NodeList", query, view.Node, func(fold shell.Fold[node.State]) (labels.Set, bool) {
		if !fold.State.Exists() || fold.State.Terminated {
			return nil, false
		}
		return view.Node(fold).Labels, true
	})
}

// list gives one page. listed gives the labels of a fold that belongs in it.
func list[S, O any](table *view.Table[S], kind string, query commands.List,
	object func(shell.Fold[S]) O, listed func(shell.Fold[S]) (labels.Set, bool),
) ([]byte, error) {
	selector, err := labels.Parse(query.LabelSelector)
	if err != nil {
		return nil, commands.RefuseField("labelSelector", "%v", err)
	}
	namespace, name, valid := strings.Cut(query.Continue, "/")
	switch {
	case query.Continue != "" && !valid:
		return nil, commands.RefuseField("continue", "is not the metadata.continue of a page")
	case query.Limit < 0:
		return nil, commands.RefuseField("limit", "must not be negative")
	case query.Limit == 0 || query.Limit > maxPageItems:
		query.Limit = maxPageItems
	}
	folds := table.Select(func(fold shell.Fold[S]) bool {
		set, ok := listed(fold)
		return ok && fold.Key.Compare(events.Key{Kind: fold.Key.Kind, Namespace: namespace, Name: name}) > 0 && selector.Matches(set)
	})

	page := struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}, Items: []json.RawMessage{}}
	size := 0
	for i, fold := range folds {
		if i == query.Limit || size > maxPageBytes {
			page.Metadata.Continue = folds[i-1].Key.Namespace + "/" + folds[i-1].Key.Name
			break
		}
		item, err := json.Marshal(object(*fold))
		if err != nil {
			return nil, err
		}
		page.Items, size = append(page.Items, item), size+len(item)
	}
	return json.Marshal(page)
}
