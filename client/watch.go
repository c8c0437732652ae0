package client

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/fieldset"
)

// WatchPods yields the selected pods, and from then on the pods whose state has changed. Quick changes may
// show as one. IsGone holds for a pod's last appearance. The sequence ends only with an error, such as ctx's.
func (c *Client) WatchPods(ctx context.Context, selection Selection) iter.Seq2[[]*corev1.Pod, error] {
	return watch(ctx, c, podStates(selection.Namespace, ""), selection, source[*corev1.Pod]{
		list:   c.Pods,
		get:    c.Pod,
		isGone: IsGone,
		asGone: asDeleted,
	})
}

// WatchNodes is like WatchPods. A node's last stage is commands.StageTerminated.
func (c *Client) WatchNodes(ctx context.Context, selection Selection) iter.Seq2[[]*corev1.Node, error] {
	return watch(ctx, c, commands.StateSubject(events.NodeKey("*")), selection, source[*corev1.Node]{
		list:   c.Nodes,
		get:    func(ctx context.Context, target commands.Get) (*corev1.Node, error) { return c.Node(ctx, target.Name) },
		isGone: func(node *corev1.Node) bool { return NodeStage(node) == commands.StageTerminated },
		asGone: func(node *corev1.Node) *corev1.Node {
			node = node.DeepCopy()
			node.Status.Conditions = []corev1.NodeCondition{
				{Type: commands.StageCondition, Status: corev1.ConditionTrue, Reason: string(commands.StageTerminated)},
			}
			return node
		},
	})
}

// podStates gives the subject of pods' state messages. An empty namespace or name becomes a wildcard.
// So does a name that would break the subject; the query that follows refuses it.
func podStates(namespace, name string) string { return statesOf(events.KindPod, namespace, name) }

func statesOf(kind events.Kind, namespace, name string) string {
	token := func(text string) string {
		if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r == '>' }) {
			return "*"
		}
		return cmp.Or(events.Token(text), "*")
	}
	return commands.StateSubject(events.Key{Kind: kind, Namespace: token(namespace), Name: token(name)})
}

// asDeleted stands in for a pod whose name has been taken again.
func asDeleted(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: commands.StageCondition, Status: corev1.ConditionTrue, Reason: string(commands.StageDeleted)},
	}
	return pod
}

// A source is what a watch needs to know of one kind.
type source[T metav1.Object] struct {
	list   func(context.Context, Selection) ([]T, error)
	get    func(context.Context, commands.Get) (T, error)
	isGone func(T) bool
	asGone func(T) T
}

type watcher[T metav1.Object] struct {
	source[T]
	selection Selection
	byLabel   labels.Selector
	byField   fields.Selector
	emit      func([]T) error
	// known holds what was last emitted of each live object. It is nil until
	// the first listing.
	known map[objectName]T
}

type objectName struct{ namespace, name string }

func nameOf(object metav1.Object) objectName {
	return objectName{object.GetNamespace(), object.GetName()}
}

func watch[T metav1.Object](ctx context.Context, c *Client, subject string, selection Selection, from source[T]) iter.Seq2[[]T, error] {
	return iterate(func(emit func([]T) error) error {
		byLabel, err := labels.Parse(selection.LabelSelector)
		if err != nil {
			return commands.RefuseField("labelSelector", "%v", err)
		}
		byField, err := fields.ParseSelector(selection.FieldSelector)
		if err != nil {
			return commands.RefuseField("fieldSelector", "%v", err)
		}
		w := &watcher[T]{source: from, selection: selection, byLabel: byLabel, byField: byField, emit: emit}
		return c.follow(ctx, subject, resyncMany, w)
	})
}

func (w *watcher[T]) sync(ctx context.Context) error {
	listed, err := w.list(ctx, w.selection)
	if err != nil {
		return err
	}
	live := make(map[objectName]T, len(listed))
	for _, object := range listed {
		live[nameOf(object)] = object
	}
	var changed []T
	for name, before := range w.known {
		if now, found := live[name]; found && now.GetUID() == before.GetUID() {
			continue
		}
		last, err := w.get(ctx, TargetOf(before))
		if commands.CodeOf(err) == commands.NotFound {
			last = w.asGone(before)
		} else if err != nil {
			return err
		}
		changed = append(changed, last)
	}
	changed = append(changed, slices.DeleteFunc(listed, func(object T) bool { return w.hasSeen(nameOf(object), seqOf(object)) })...)
	first := w.known == nil
	w.known = live
	if len(changed) == 0 && !first {
		return nil
	}
	return w.emit(changed)
}

func (w *watcher[T]) hasSeen(name objectName, seq uint64) bool {
	before, known := w.known[name]
	return known && seqOf(before) >= seq
}

func (w *watcher[T]) hear(ctx context.Context, message []byte) error {
	var state struct {
		commands.Get
		Seq uint64 `json:"seq"`
	}
	if err := json.Unmarshal(message, &state); err != nil {
		return err
	}
	name := objectName{state.Namespace, state.Name}
	if w.hasSeen(name, state.Seq) {
		return nil
	}
	before, known := w.known[name]
	object, err := w.get(ctx, state.Get)
	switch missing := commands.CodeOf(err) == commands.NotFound; {
	case missing && known:
		object = w.asGone(before)
	case missing:
		return nil
	case err != nil:
		return err
	case known && object.GetUID() != before.GetUID():
		return w.sync(ctx)
	}
	selected := w.byLabel.Matches(labels.Set(object.GetLabels())) && w.byField.Matches(fieldset.Of(object))
	if selected && !w.isGone(object) {
		w.known[name] = object
	} else {
		delete(w.known, name)
		if !known {
			return nil
		}
	}
	return w.emit([]T{object})
}
