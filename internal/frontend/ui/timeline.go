package ui

import (
	"cmp"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/audit"
	"github.com/cellactor/cellactor/internal/history/ledger"
)

// A moment is a place in the log. Its time is in Unix milliseconds, and never goes back.
type moment struct {
	Seq  uint64 `json:"seq"`
	Time int64  `json:"time"`
}

// A change is how one commit left its lane.
type change struct {
	moment
	lane         *lane
	state        unique.Handle[state]
	peer, labels unique.Handle[string]
}

// A timeline is exact from its start on. It bounds its size by moving the start, never by leaving out
// a lane, so its counts are complete at every moment that it shows.
type timeline struct {
	since audit.Moment
	limit int

	folds  folds
	ledger *ledger.Ledger
	open   map[events.Key]*lane
	// last is the latest commit of any kind.
	last events.Record
	time int64

	// changes are in the order of the log, and never changed in place. The first carried changes give the
	// state, at start, of the lanes that existed then.
	changes []change
	carried int
	start   moment
	// early counts the changes that come before since.
	early int
	// full says that the limit has moved the start.
	full bool
}

func newTimeline(since audit.Moment, limit int) *timeline {
	return &timeline{since: since, limit: limit, folds: newFolds(), ledger: ledger.New(), open: map[events.Key]*lane{}}
}

func (t *timeline) add(commit *audit.Commit) {
	t.last = commit.Record
	t.time = max(t.time, commit.Time.UnixMilli())
	entry := t.enter(commit)
	seen, known := t.folds.apply(commit)
	key := commit.Record.Key
	l := t.open[key]
	if !known || l == nil && seen.gone() {
		return
	}
	if l == nil {
		l = newLane(commit, seen, entry)
		t.open[key] = l
	}
	if entry != nil {
		l.bill(t.ledger, entry)
	}
	if seen.gone() {
		delete(t.open, key)
	}
	t.start.Time = cmp.Or(t.start.Time, t.time)
	t.changes = append(t.changes, change{
		moment{commit.Record.Seq, t.time}, l, unique.Make(seen.state), unique.Make(seen.peer), unique.Make(labels.Set(seen.labels).String()),
	})
	if commit.Unreadable == nil && t.since.Follows(commit.Commit) {
		t.early = len(t.changes)
	}
	if len(t.changes)-t.carried > t.limit {
		t.dropEarly()
	}
	if len(t.changes)-t.carried > t.limit {
		// Each move makes the pages load everything again, so move far and seldom.
		t.moveStart(len(t.changes) - t.limit*3/4)
		t.full = true
	}
}

// enter gives a commit to the ledger. The first sign of the setting prices makes idle cells free, so they are billed again.
func (t *timeline) enter(commit *audit.Commit) *ledger.Entry {
	if commit.Unreadable != nil {
		return nil
	}
	priced := t.ledger.PricesSet
	entry := t.ledger.Apply(commit.Commit)
	if t.ledger.PricesSet != priced {
		for _, open := range t.ledger.Open() {
			if l := t.open[open.Key]; l != nil {
				l.bill(t.ledger, open)
			}
		}
	}
	return entry
}

// dropEarly moves the start to since.
func (t *timeline) dropEarly() {
	if t.early > t.carried {
		t.moveStart(t.early)
		t.start.Time = max(t.start.Time, t.since.Time.UnixMilli())
		t.time = max(t.time, t.start.Time)
	}
}

// moveStart drops the first count changes, except the last change of each lane that is still open.
func (t *timeline) moveStart(count int) {
	var carried []change
	seen := map[*lane]bool{}
	for _, c := range slices.Backward(t.changes[:count]) {
		if !seen[c.lane] && !c.state.Value().gone() {
			carried = append(carried, c)
		}
		seen[c.lane] = true
	}
	slices.Reverse(carried)
	t.start, t.carried, t.early = t.changes[count-1].moment, len(carried), 0
	t.changes = append(carried, t.changes[count:]...)
}
