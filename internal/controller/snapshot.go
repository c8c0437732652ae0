package controller

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/backoff"
	"github.com/cellactor/cellactor/internal/durable"
	"github.com/cellactor/cellactor/internal/fleet"
	"github.com/cellactor/cellactor/internal/snapshot"
)

// A snapshot is taken when the log has grown by so many commits, and by a quarter of what it would
// hold. So a start reads little more than the open entities, and each commit is copied a few times.
const snapshotAfter = 50_000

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
func (c *Controller) openSnapshot(ctx context.Context) (*snapshot.File[cover], error) {
	file, err := snapshot.Open[cover](c.Dir.Snapshot())
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			c.Log.Warn("the whole log is read, since the snapshot cannot be used", "error", err)
		}
		return nil, nil
	}
	agrees, err := c.agreesWith(ctx, file.Cover)
	if !agrees {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (c *Controller) agreesWith(ctx context.Context, taken cover) (bool, error) {
	through := taken.Reading.Last
	count, err := c.events.CountThrough(ctx, through)
	if err != nil || count != taken.Count || taken.Cluster != c.events.ClusterID() {
		return false, err
	}
	records, err := c.events.Load(ctx, taken.Last, through-1)
	return len(records) > 0 && records[0].Seq == through && sha256.Sum256(records[0].Data) == taken.Digest, err
}

func (c *Controller) keepSnapshotting() (stop func()) {
	ctx, cancel := context.WithCancel(c.life)
	var keeper sync.WaitGroup
	keeper.Go(func() {
		for covered := c.covered; backoff.Sleep(ctx, time.Second); {
			if c.archiving.isRunning() { // Each of its purges spoils the last snapshot, and any new one.
				covered = 0
				continue
			}
			kept, last := c.fleet.Commits(), c.followed.Load()
			if last < covered+max(cmp.Or(c.SnapshotAfter, snapshotAfter), uint64(kept/4)) {
				continue
			}
			covered = last
			if err := c.takeSnapshot(ctx, kept); err != nil && ctx.Err() == nil {
				c.Log.Warn("no snapshot was taken, so the next start reads more of the log", "error", err)
			}
		}
	})
	return func() {
		cancel()
		keeper.Wait()
	}
}

// takeSnapshot copies, from the last one and the log since, the commits of the entities in memory.
func (c *Controller) takeSnapshot(ctx context.Context, commits int64) error {
	if room, err := durable.Room(string(c.Dir)); err == nil && room < podReserve+uint64(commits)*typicalCommit {
		return errors.New("the disk has no room for it")
	}
	through := c.followed.Load()
	wanted := c.fleet.Remembered()
	// Counted first, so that a purge from here on spoils the new snapshot, and one before this the last.
	count, err := c.events.CountThrough(ctx, through)
	if err != nil {
		return err
	}
	last, err := c.openSnapshot(ctx)
	if err != nil {
		return err
	}
	return snapshot.Write(c.Dir.Snapshot(), func(add func(events.Record) error) (cover, error) {
		s := sieve{log: c.events, wanted: wanted, add: add, through: through, added: map[events.Key]uint64{}}
		var taken cover
		if last != nil {
			defer last.Close()
			taken = last.Cover
			if err := last.Each(func(record events.Record) error { return s.pass(ctx, record) }); err != nil {
				return taken, err
			}
		}
		end, err := eventlog.Read(ctx, c.events, taken.Reading.Last, through, func(record events.Record) error {
			if taken.Reading.add(record); record.Seq == through {
				taken.Last, taken.Digest = record.Key, sha256.Sum256(record.Data)
			}
			return s.pass(ctx, record)
		})
		taken.Cluster, taken.Count = c.events.ClusterID(), count
		switch damage := c.damageIn(taken.Reading); {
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
	if last == 0 && fleet.LacksPast(record) { // The last snapshot has left it out, and it has come back.
		records, err = s.log.Load(ctx, record.Key, 0)
	}
	for _, record := range records {
		if err == nil && last < record.Seq && record.Seq <= s.through {
			s.added[record.Key], err = record.Seq, s.add(record)
		}
	}
	return err
}
