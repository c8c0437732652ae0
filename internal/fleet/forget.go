package fleet

import (
	"context"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/shell"
)

// Closed pods, cells and launches leave memory, so that it does not grow with the history.
// Whoever needs one again loads it from the log.

// maxForgottenUIDs keeps a name that is used over and over, whose every load would be longer than the last.
const maxForgottenUIDs = 8

func (t *table[S]) forgetting() *table[S] {
	t.forgets = true
	return t
}

func (t *table[S]) mayForget(fold *shell.Fold[S]) bool {
	residue, closed := fold.Residue(t.rules)
	return closed && len(residue.UIDs) <= maxForgottenUIDs
}

// forgetInTime queues a fold if it is closed, and forgets the oldest in the queue.
func (t *table[S]) forgetInTime(fold *shell.Fold[S]) {
	if !t.forgets {
		return
	}
	if t.mayForget(fold) {
		t.closed = append(t.closed, fold)
	}
	if len(t.closed) <= t.fleet.config.KeepClosed {
		return
	}
	oldest := t.closed[0]
	if t.closed[0], t.closed = nil, t.closed[1:]; t.folds[oldest.Key] == oldest && t.mayForget(oldest) {
		delete(t.folds, oldest.Key)
		t.fleet.kept.Add(-int64(oldest.Version))
		t.fleet.observer.Forget(oldest.Key)
	}
}

// recall is for a replay. The records may reach beyond it, so the entity stays until it has come to the last.
func (t *table[S]) recall(key events.Key, records []events.Record) {
	fold := shell.Fold[S]{Key: key}
	for _, record := range records {
		fold = fold.Apply(t.rules, record)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.keep(&fold)
}

func (t *table[S]) remembered(into map[events.Key]bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.folds {
		into[key] = true
	}
	for key := range t.awaited {
		into[key] = true
	}
}

// LacksPast reports whether a record cannot be the first that is folded of its entity.
func LacksPast(record events.Record) bool {
	if events.IsFirst(record.Data) {
		return false
	}
	commit, err := events.Decode(record.Seq, record.Data)
	return err != nil || !shell.Opens(commit)
}

// Replay folds in an entity's next record, and turns to the log if it has forgotten the earlier ones.
// All of it comes before Resume. Different entities may be replayed side by side.
func (f *Fleet) Replay(ctx context.Context, log eventlog.Log, record events.Record) error {
	table, known := f.entities[record.Key.Kind]
	if !known {
		f.log.Error("the log holds a kind of entity that this build does not know", "entity", record.Key.String(), "seq", record.Seq)
		return nil
	}
	if table.replay(record) {
		return nil
	}
	records, err := log.Load(ctx, record.Key, 0)
	if err == nil {
		table.recall(record.Key, records)
	}
	return err
}

// Remembered tells the entities that a replay cannot do without. Any other was closed, as
// of the last record that had been replayed or shown to IsNews before the call, or later.
func (f *Fleet) Remembered() func(events.Key) bool {
	keys := map[events.Key]bool{}
	for _, table := range f.entities {
		table.remembered(keys)
	}
	return func(key events.Key) bool { return keys[key] || f.entities[key.Kind] == nil }
}

// Commits counts those of the entities in memory.
func (f *Fleet) Commits() int64 { return f.kept.Load() }
