package eventlog

import (
	"context"
	"slices"
	"sort"
	"sync"

	"github.com/cellactor/cellactor/events"
)

// Memory is a Log for tests and simulation. Its zero value is an empty log.
type Memory struct {
	mu      sync.Mutex
	last    uint64
	records []events.Record
	byKey   map[events.Key][]events.Record
	// grown is made by a follower that waits, and closed by the next append.
	grown chan struct{}
}

// Append implements Log.
func (m *Memory) Append(ctx context.Context, entry Entry) (uint64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var last uint64
	if own := m.byKey[entry.Key]; len(own) > 0 {
		last = own[len(own)-1].Seq
	}
	if last != entry.Prev {
		return 0, ErrConflict
	}
	if m.byKey == nil {
		m.byKey = map[events.Key][]events.Record{}
	}
	m.last++
	record := events.Record{Key: entry.Key, Seq: m.last, Data: slices.Clone(entry.Data)}
	m.records = append(m.records, record)
	m.byKey[entry.Key] = append(m.byKey[entry.Key], record)
	if m.grown != nil {
		close(m.grown)
		m.grown = nil
	}
	return record.Seq, nil
}

// Load implements Log.
func (m *Memory) Load(_ context.Context, key events.Key, after uint64) ([]events.Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.byKey[key]), func(r events.Record) bool { return r.Seq <= after }), nil
}

// Scan implements Log.
func (m *Memory) Scan(ctx context.Context, key events.Key, after uint64, visit func(events.Record) error) error {
	records, err := m.Load(ctx, key, after)
	for _, record := range records {
		if err := visit(record); err != nil {
			return err
		}
	}
	return err
}

// Last implements Log.
func (m *Memory) Last(context.Context) (uint64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.last, nil
}

// Follow implements Log.
func (m *Memory) Follow(ctx context.Context, after uint64, visit func(events.Record) error) error {
	for {
		records, grown := m.after(after)
		for _, record := range records {
			if err := visit(record); err != nil {
				return err
			}
			after = record.Seq
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *Memory) after(seq uint64) ([]events.Record, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.grown == nil {
		m.grown = make(chan struct{})
	}
	return m.records[sort.Search(len(m.records), func(i int) bool { return m.records[i].Seq > seq }):], m.grown
}

// Purge implements Log.
func (m *Memory) Purge(_ context.Context, key events.Key, through uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.byKey[key]) > 0 {
		purged := func(r events.Record) bool { return r.Key == key && r.Seq <= through }
		// A follower may be reading the old slice.
		m.records, m.byKey[key] = slices.DeleteFunc(slices.Clone(m.records), purged), slices.DeleteFunc(m.byKey[key], purged)
	}
	return nil
}
