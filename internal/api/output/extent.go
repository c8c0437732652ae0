package output

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// An Extent is what the stream held at one time. Kept outside the store, it shows a later loss.
type Extent struct {
	First   uint64 `json:"first"`
	Last    uint64 `json:"last"`
	Deleted int    `json:"deleted"`
	// Oldest is when the first message was stored, and MaxAge how long that was to be kept.
	Oldest time.Time     `json:"oldest,omitzero"`
	MaxAge time.Duration `json:"maxAge"`
	// Cutoffs change whenever output is dropped for the total, or for the disk.
	Cutoffs map[string]string `json:"cutoffs,omitempty"`
}

// Changes rises with each write and each drop, so that an Extent is taken only when it is new.
func (s *Store) Changes() uint64 { return s.changes.Load() }

// Extent measures the stream.
func (s *Store) Extent(ctx context.Context) (Extent, error) {
	info, err := s.info(ctx)
	if err != nil {
		return Extent{}, err
	}
	state := info.State
	return Extent{
		First: state.FirstSeq, Last: state.LastSeq, Deleted: state.NumDeleted,
		Oldest: state.FirstTime, MaxAge: info.Config.MaxAge, Cutoffs: cutoffsIn(info.Config.Metadata),
	}, nil
}

// CheckAgainst says what the stream has lost since it had an extent, or gives "". It records a loss for readers.
func (s *Store) CheckAgainst(ctx context.Context, seen Extent) (damage string, err error) {
	extent, err := s.Extent(ctx)
	if err != nil {
		return "", err
	}
	now := time.Now()
	damage = extent.lossSince(seen, now)
	if damage == "" {
		return "", nil
	}
	if extent.Last >= seen.Last {
		dropped, err := s.hasDroppedBetween(ctx, seen, extent)
		if dropped || err != nil {
			return "", err
		}
	}
	return damage, s.recordCutoff(ctx, Live, Damage, now)
}

// hasDroppedBetween reports whether a size limit may have taken output between two extents.
func (s *Store) hasDroppedBetween(ctx context.Context, earlier, later Extent) (bool, error) {
	if !maps.Equal(earlier.Cutoffs, later.Cutoffs) {
		return true, nil
	}
	for seq := earlier.Last + 1; seq <= later.Last; seq++ {
		msg, err := s.stream.GetMsg(ctx, seq)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			continue
		}
		if err != nil {
			return false, fmt.Errorf("look at the latest output: %w", err)
		}
		// A container that has all of its segments loses the oldest when it begins another.
		kept := parseTally(msg.Header.Get(headerKept))
		if len(kept.starts) == segments && kept.starts[segments-1] > earlier.Last {
			return true, nil
		}
	}
	return false, nil
}

func (e Extent) lossSince(seen Extent, now time.Time) string {
	hasAged := func(maxAge time.Duration) bool { return maxAge > 0 && now.Sub(seen.Oldest) >= maxAge }
	switch {
	case e.Last < seen.Last:
		return fmt.Sprintf("it ends with message %d, and has been seen to reach message %d", e.Last, seen.Last)
	case seen.Last == 0:
		return ""
	case e.Deleted > seen.Deleted:
		return fmt.Sprintf("%d of its messages are missing", e.Deleted-seen.Deleted)
	case e.First > seen.First && !hasAged(seen.MaxAge) && !hasAged(e.MaxAge):
		return fmt.Sprintf("its messages before message %d are missing", e.First)
	}
	return ""
}
