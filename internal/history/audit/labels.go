package audit

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

// A LabelFilter picks the commits of the objects that a selector matches. It must see each object's commits from its creation on.
type LabelFilter struct {
	selector labels.Selector
	matching map[events.Key]bool
}

// NewLabelFilter gives the filter before the first commit.
func NewLabelFilter(selector labels.Selector) *LabelFilter {
	return &LabelFilter{selector: selector, matching: map[events.Key]bool{}}
}

// Picks reports whether the commit's object matches before the commit or after it, so the commit that removes a label is shown too.
func (f *LabelFilter) Picks(commit events.Commit) bool {
	key := commit.Key()
	matches := f.matching[key]
	picked := matches
	for _, event := range commit.Events {
		if set, applied := ledger.LabelsOf(event); applied {
			matches = f.selector.Matches(labels.Set(set))
			picked = picked || matches
		}
		matches = matches && !ledger.Ends(event)
	}
	if matches {
		f.matching[key] = true
	} else {
		delete(f.matching, key)
	}
	return picked
}
