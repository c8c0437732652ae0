package recovery

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/recovery/snapshot"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/system/disk"
)

// SnapshotAfter is the usual number of commits between snapshots.
const SnapshotAfter = 50_000

// typicalCommit is in bytes, and generous.
const typicalCommit = 2 << 10

// A cover says which log a snapshot is of, and up to where.
type cover struct {
	Cluster string
	Reading reading
	// Last is the entity of the last commit, and Digest that commit's. A restored log may have gone another way.
	Last   events.Key
	Digest [sha256.Size]byte
	// Count is how many commits the stream had up to there. It has fewer after an archive, or a loss.
	Count int64
}

// openSnapshot gives nil if there is none that agrees with the log.
func (h *History) openSnapshot(ctx context.Context) (*snapshot.File[cover], error) {
	file, err := snapshot.Open[cover](h.Dir.Snapshot())
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			h.Log.Warn("the whole log is read, since the snapshot cannot be used", "error", err)
		}
		return nil, nil
	}
	agrees, err := h.agreesWith(ctx, file.Cover)
	if !agrees {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (h *History) agreesWith(ctx context.Context, taken cover) (bool, error) {
	through := taken.Reading.Last
	count, err := h.events.CountThrough(ctx, through)
	if err != nil || count != taken.Count || taken.Cluster != h.events.ClusterID() {
		return false, err
	}
	records, err := h.events.Load(ctx, taken.Last, through-1)
	return len(records) > 0 && records[0].Seq == through && sha256.Sum256(records[0].Data) == taken.Digest, err
}

// KeepSnapshotting takes a snapshot whenever the log has grown by after commits, and by a quarter of what the snapshot would
// hold. So a start reads little more than the open entities, and each commit is copied only a few times.
func (h *History) KeepSnapshotting(ctx context.Context, after uint64, isArchiving func() bool) {
	for covered := h.covered; backoff.Sleep(ctx, time.Second); {
		if isArchiving() { // Each of its purges spoils the last snapshot, and any new one.
			covered = 0
			continue
		}
		kept, last := h.registry.Commits(), h.followed.Load()
		if last < covered+max(after, uint64(kept/4)) {
			continue
		}
		covered = last
		if err := h.TakeSnapshot(ctx, kept); err != nil && ctx.Err() == nil {
			h.Log.Warn("no snapshot was taken, so the next start reads more of the log", "error", err)
		}
	}
}

// TakeSnapshot copies, from the last one and the log since, the commits of the entities in memory.
func (h *History) TakeSnapshot(ctx context.Context, commits int64) error {
	if space, err := disk.Stat(string(h.Dir)); err == nil && space.Room() < commits*typicalCommit {
		return errors.New("the disk has no room for it")
	}
	through := h.followed.Load()
	wanted := h.registry.Remembered()
	// Counted first, so that a purge from here on spoils the new snapshot, and one before this the last.
	count, err := h.events.CountThrough(ctx, through)
	if err != nil {
		return err
	}
	last, err := h.openSnapshot(ctx)
	if err != nil {
		return err
	}
	return snapshot.Write(h.Dir.Snapshot(), func(add func(events.Record) error) (cover, error) {
		s := sieve{log: h.events, wanted: wanted, add: add, through: through, added: map[events.Key]uint64{}}
		var taken cover
		if last != nil {
			defer last.Close()
			taken = last.Cover
			if err := last.Each(func(record events.Record) error { return s.pass(ctx, record) }); err != nil {
				return taken, err
			}
		}
		end, err := eventlog.Read(ctx, h.events, taken.Reading.Last, through, func(record events.Record) error {
			taken.Reading.add(record)
			if record.Seq == through {
				taken.Last, taken.Digest = record.Key, sha256.Sum256(record.Data)
			}
			return s.pass(ctx, record)
		})
		taken.Cluster, taken.Count = h.events.ClusterID(), count
		switch damage := h.damageIn(taken.Reading); {
		case err != nil:
			return taken, err
		case damage != "":
			return taken, fmt.Errorf("the log is damaged: %s", damage)
		case end != through:
			return taken, errors.New("the log has been archived meanwhile")
		}
		return taken, nil
	})
}

// A sieve lets through the whole history of the wanted entities.
type sieve struct {
	log     eventlog.Log
	wanted  func(events.Key) bool
	add     func(events.Record) error
	through uint64
	// added has the last sequence of each.
	added map[events.Key]uint64
}

func (s *sieve) pass(ctx context.Context, record events.Record) (err error) {
	if !s.wanted(record.Key) {
		return nil
	}
	records, last := []events.Record{record}, s.added[record.Key]
	if last == 0 && entity.LacksPast(record) { // The last snapshot has left it out, and it has come back.
		records, err = s.log.Load(ctx, record.Key, 0)
	}
	for _, record := range records {
		if err == nil && last < record.Seq && record.Seq <= s.through {
			s.added[record.Key], err = record.Seq, s.add(record)
		}
	}
	return err
}
