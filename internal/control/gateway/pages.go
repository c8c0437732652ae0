package gateway

import (
	"iter"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// A page ends at whichever limit comes first.
const (
	maxPageItems = 500
	maxPageBytes = 512 << 10
)

type page[T any] struct {
	metav1.TypeMeta
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

// A lister yields the key and the labels of each object after a key, in order.
type lister func(after events.Key) iter.Seq2[events.Key, map[string]string]

func continueAfter(key events.Key) string { return key.Namespace + "/" + key.Name }

// selectPage gives the keys of one page, and whether more follow.
func selectPage(kind events.Kind, query commands.List, listed lister) ([]events.Key, bool, error) {
	selector, err := labels.Parse(query.LabelSelector)
	if err != nil {
		return nil, false, commands.RefuseField("labelSelector", "%v", err)
	}
	namespace, name, valid := strings.Cut(query.Continue, "/")
	switch {
	case query.Namespace != "" && !kind.Namespaced():
		return nil, false, commands.RefuseField("namespace", "%ss have none", kind)
	case query.Continue != "" && !valid:
		return nil, false, commands.RefuseField("continue", "is not the metadata.continue of a page")
	case query.Limit < 0:
		return nil, false, commands.RefuseField("limit", "must not be negative")
	case query.Limit == 0 || query.Limit > maxPageItems:
		query.Limit = maxPageItems
	}
	if namespace < query.Namespace {
		namespace, name = query.Namespace, ""
	}
	var keys []events.Key
	for key, set := range listed(events.Key{Kind: kind, Namespace: namespace, Name: name}) {
		switch {
		case query.Namespace != "" && query.Namespace != key.Namespace:
			return keys, false, nil
		case !selector.Matches(labels.Set(set)):
		case len(keys) == query.Limit:
			return keys, true, nil
		default:
			keys = append(keys, key)
		}
	}
	return keys, false, nil
}
