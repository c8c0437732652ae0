package gateway

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/shell"
	"github.com/cellactor/cellactor/internal/view"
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

// A listable gives the labels of a fold, and false if it belongs in no list.
type listable[S any] func(shell.Fold[S]) (labels.Set, bool)

func continueAfter(key events.Key) string { return key.Namespace + "/" + key.Name }

// selectPage gives the folds of one page, and whether more follow.
func selectPage[S any](table *view.Table[S], query commands.List, listed listable[S]) ([]*shell.Fold[S], bool, error) {
	selector, err := labels.Parse(query.LabelSelector)
	if err != nil {
		return nil, false, commands.RefuseField("labelSelector", "%v", err)
	}
	namespace, name, valid := strings.Cut(query.Continue, "/")
	switch {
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
	var folds []*shell.Fold[S]
	table.After(namespace, name, func(fold *shell.Fold[S]) bool {
		if query.Namespace != "" && query.Namespace != fold.Key.Namespace {
			return false
		}
		if set, ok := listed(*fold); ok && selector.Matches(set) {
			folds = append(folds, fold)
		}
		return len(folds) <= query.Limit
	})
	return folds[:min(len(folds), query.Limit)], len(folds) > query.Limit, nil
}

// list gives one page of v1 objects.
func list[S any](table *view.Table[S], kind string, query commands.List, show func(shell.Fold[S]) ([]byte, error), listed listable[S]) ([]byte, error) {
	folds, more, err := selectPage(table, query, listed)
	if err != nil {
		return nil, err
	}
	apiVersion := "v1"
	if kind == daemonSetList {
		apiVersion = "apps/v1"
	}
	result := page[json.RawMessage]{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, Items: []json.RawMessage{}}
	size := 0
	for _, fold := range folds {
		if size > maxPageBytes {
			more = true
			break
		}
		item, err := show(*fold)
		if err != nil {
			return nil, err
		}
		result.Items, size = append(result.Items, item), size+len(item)
	}
	if more {
		result.Metadata.Continue = continueAfter(folds[len(result.Items)-1].Key)
	}
	return encode(result)
}
