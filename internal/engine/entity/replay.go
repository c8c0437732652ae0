package entity

import (
	"context"
	"errors"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
)

// Recall folds an entity from the log, and stops at the first state for which willDo holds. With a nil willDo, it folds every record.
func Recall[S any](ctx context.Context, log eventlog.Log, rules Rules[S], key events.Key, willDo func(S) bool) (Fold[S], error) {
	fold := Fold[S]{Key: key}
	records, err := log.Load(ctx, key, 0)
	for _, record := range records {
		fold = fold.Apply(rules, record)
		if willDo != nil && willDo(fold.State) {
			break
		}
	}
	return fold, err
}

// LacksPast reports whether folding a record needs earlier records of its entity.
func LacksPast(record events.Record) bool {
	commit, err := events.Decode(record.Seq, record.Data)
	return err != nil || !opens(commit)
}

// Replay folds in an entity's next record. If the entity has been evicted, it reads the earlier
// records from the log. Different entities may be replayed concurrently.
func (t *Table[S]) Replay(ctx context.Context, log eventlog.Log, record events.Record) error {
	fold := t.Get(record.Key)
	if record.Seq < fold.Seq {
		return nil
	}
	commit, err := events.Decode(record.Seq, record.Data)
	switch {
	case t.evicts && fold.Seq == 0 && (err != nil || !opens(commit)):
		return t.recall(ctx, log, record)
	case err != nil || record.Seq == fold.Seq:
		fold = fold.Apply(t.rules, record)
	default:
		fold = fold.ApplyCommit(t.rules, commit)
	}
	t.Put(&fold)
	return nil
}

// recall may load beyond the replay, so the entity stays open until the replay has caught up with it.
func (t *Table[S]) recall(ctx context.Context, log eventlog.Log, record events.Record) error {
	fold, err := Recall(ctx, log, t.rules, record.Key, nil)
	if err != nil {
		return err
	}
	if fold.Seq <= record.Seq {
		t.Put(&fold)
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.keep(&fold)
	return nil
}

// Apply folds in a commit, and reports whether that closes its entity's history.
func (t *Table[S]) Apply(commit events.Commit) (closed bool, err error) {
	fold := t.Get(commit.Key()).ApplyCommit(t.rules, commit)
	t.Put(&fold)
	if fold.Quarantine != "" {
		return false, errors.New(fold.Quarantine)
	}
	_, closed = fold.Tombstone(t.rules)
	return closed, nil
}

// Skip leaves an entity with no state, and lets its history go on after a sequence.
func (t *Table[S]) Skip(key events.Key, seq uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.keep(&Fold[S]{Key: key, Seq: seq})
}

// IsNews reports whether a record is ahead of its entity's fold. If so, the entity must be sent a Stored.
func (t *Table[S]) IsNews(record events.Record) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.item(record.Key).seq() >= record.Seq {
		return false
	}
	t.awaited[record.Key] = record.Seq
	return true
}

// IsClosed reports whether the history of an entity that the log has is closed.
func (t *Table[S]) IsClosed(key events.Key) bool {
	fold := t.Get(key)
	_, closed := fold.Tombstone(t.rules)
	return closed || t.evicts && fold.Seq == 0 && fold.Quarantine == ""
}

// Remembered adds the entities that are in memory, or are about to be.
func (t *Table[S]) Remembered(into map[events.Key]bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	t.index.Ascend(func(e *entry) bool {
		into[e.key] = true
		return true
	})
	for key := range t.awaited {
		into[key] = true
	}
}
