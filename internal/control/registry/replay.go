package registry

import (
	"context"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
)

// Replay folds in an entity's next record. Every call comes before Resume. Different entities may be replayed concurrently.
func (r *Registry) Replay(ctx context.Context, log eventlog.Log, record events.Record) error {
	table, known := r.store.Tables[record.Key.Kind]
	if !known {
		r.log.Error("the log holds a kind of entity that this build does not know", "entity", record.Key.String(), "seq", record.Seq)
		return nil
	}
	return table.Replay(ctx, log, record)
}

// IsNews reports whether a record is ahead of its entity's fold. If so, the entity must be sent an entity.Stored.
func (r *Registry) IsNews(record events.Record) bool {
	table, known := r.store.Tables[record.Key.Kind]
	return known && table.IsNews(record)
}

// Remembered gives a test for the entities that a replay cannot skip. Every other entity is closed, at
// least as of the last record that Replay or IsNews saw before the call.
func (r *Registry) Remembered() func(events.Key) bool {
	keys := map[events.Key]bool{}
	for _, table := range r.tables {
		table.Remembered(keys)
	}
	return func(key events.Key) bool { return keys[key] || r.store.Tables[key.Kind] == nil }
}

// Commits counts the commits of the entities in memory.
func (r *Registry) Commits() (commits int64) {
	for _, table := range r.tables {
		commits += table.Commits()
	}
	return commits
}
