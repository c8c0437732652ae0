package maintenance

import (
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// freeAtOnce is how many tombstones share their disk syncs.
const freeAtOnce = 256

// free purges the entities that had closed by through, but for those with a commit up to unsafe.
func (a *Archiver) free(unsafe, through uint64, origin reactor.Origin) error {
	census, err := a.Events.Census(a.Life)
	if err != nil {
		return err
	}
	closed, err := a.Registry.Closed(a.Life, a.Events, through)
	if err != nil {
		return err
	}
	kept := map[events.Key]bool{}
	_, err = eventlog.Read(a.Life, a.Events, 0, unsafe, func(record events.Record) error {
		kept[record.Key] = kept[record.Key] || record.Seq <= unsafe
		return nil
	})
	if err != nil {
		return err
	}
	now := time.Now()
	closed = slices.DeleteFunc(closed, func(one registry.Closed) bool {
		return kept[one.Key] || one.Archived && census[one.Key] <= one.Keeps(through, now)
	})
	a.update(func(p *commands.Archiving) { p.Closed += len(closed) })
	for some := range slices.Chunk(closed, freeAtOnce) {
		var tombstones errgroup.Group
		for i := range some {
			tombstones.Go(func() error { return a.tombstone(&some[i], through, origin) })
		}
		if err := tombstones.Wait(); err != nil {
			return err
		}
		for _, one := range some {
			var dropped uint64
			if one.Archived {
				keeps := one.Keeps(through, now)
				if err := a.Backups.Remove(func() error { return a.Events.Purge(a.Life, one.Key, one.Seq-keeps) }); err != nil {
					return err
				}
				dropped = census[one.Key]
				if one.Seq <= through {
					dropped -= keeps
				}
			}
			a.update(func(p *commands.Archiving) { p.Freed, p.Dropped = p.Freed+1, p.Dropped+dropped })
		}
	}
	return nil
}

// tombstone has an entity commit its tombstone, unless it already has, or has come back to life.
func (a *Archiver) tombstone(one *registry.Closed, through uint64, origin reactor.Origin) error {
	if one.Archived {
		return nil
	}
	switch accepted, err := ask(a.Life, a.System, entity.Archive{Key: one.Key, Through: through}, origin); {
	case commands.CodeOf(err) == commands.Conflict:
	case err != nil:
		return err
	default:
		one.Seq, one.Time, one.Archived = accepted.Seq, time.Now(), !accepted.Unchanged
	}
	return nil
}
