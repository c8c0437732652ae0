package client

import (
	"context"
	"encoding/json"
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// Objects reads and writes the objects of any one kind. The Client has typed methods for the common ones.
type Objects struct {
	Client *Client
	Kind   events.Kind
	// New gives an empty object of the kind.
	New func() metav1.Object
}

// Get gets one object.
func (o Objects) Get(ctx context.Context, target commands.Get) (metav1.Object, error) {
	text, err := request[json.RawMessage](ctx, o.Client, commands.QuerySubject(o.Kind, "get"), nil, target)
	if err != nil {
		return nil, err
	}
	object := o.New()
	return object, json.Unmarshal(*text, object)
}

// List lists objects in order of namespace and name.
func (o Objects) List(ctx context.Context, selection Selection) ([]metav1.Object, error) {
	return joinPages(o.Pages(ctx, selection))
}

// Pages is List, a page at a time. A page may be empty.
func (o Objects) Pages(ctx context.Context, selection Selection) iter.Seq2[[]metav1.Object, error] {
	if !o.Kind.Namespaced() {
		selection.Namespace = ""
	}
	return listPages(ctx, o.Client, commands.QuerySubject(o.Kind, "list"), selection, o.New)
}

// Apply creates or replaces an object, which must have its apiVersion and kind. Its status is not sent.
func (o Objects) Apply(ctx context.Context, object metav1.Object, options WriteOptions) (commands.Reply, error) {
	var fields map[string]json.RawMessage
	text, err := json.Marshal(object)
	if err == nil {
		err = json.Unmarshal(text, &fields)
	}
	if err != nil {
		return commands.Reply{}, err
	}
	delete(fields, "status")
	return command(ctx, o.Client, commands.CommandSubject(o.Kind, "apply"), fields, options)
}

// Delete returns once the deletion is in the log.
func (o Objects) Delete(ctx context.Context, target commands.Delete) (commands.Reply, error) {
	return command(ctx, o.Client, commands.CommandSubject(o.Kind, "delete"), target, WriteOptions{})
}
