// Package eventlog stores commits: one subject for each entity, and one
// conditional append for each decision.
package eventlog

import (
	"context"
	"errors"

	"github.com/cellactor/cellactor/events"
)

// ErrConflict says that the subject's last sequence was not the one expected.
var ErrConflict = errors.New("the subject has moved on")

// MaxEntryBytes leaves room for headers within the 1 MiB that NATS takes.
const MaxEntryBytes = 900 << 10

// An Entry is an encoded commit that waits to be stored.
type Entry struct {
	Key events.Key
	// Prev is the sequence at which the subject must end, and 0 if it must be empty.
	Prev uint64
	Data []byte
}

// A Log is safe for concurrent use.
type Log interface {
	// Append ends in one of three ways. With no error, the entry is on disk at
	// the sequence returned. With ErrConflict, this call stored nothing, though
	// an earlier call with the same entry may have. With any other error the
	// outcome is unknown, and the caller should append the same entry again.
	Append(ctx context.Context, entry Entry) (uint64, error)
	// Load gives an entity's records after a sequence, in order.
	Load(ctx context.Context, key events.Key, after uint64) ([]events.Record, error)
	// Scan visits what Load would give, one record at a time, until visit returns an error.
	Scan(ctx context.Context, key events.Key, after uint64, visit func(events.Record) error) error
	// Last gives the sequence of the newest record, and 0 for an empty log.
	Last(ctx context.Context) (uint64, error)
	// Follow visits every record after a sequence, in order, and waits for more
	// until ctx ends or visit returns an error.
	Follow(ctx context.Context, after uint64, visit func(events.Record) error) error
	// Purge removes an entity's records up to and including a sequence. If none is
	// left, the subject is empty again for Append.
	Purge(ctx context.Context, key events.Key, through uint64) error
}
