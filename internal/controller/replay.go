package controller

import (
	"context"
	"fmt"
	"hash/maphash"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/fleet"
	"github.com/cellactor/cellactor/internal/program"
)

// replay reads the snapshot and the rest of the log before any actor runs, so that none acts on part of it.
func (c *Controller) replay(ctx context.Context) error {
	defer program.BuildUp()()
	settings, err := c.fleetConfig(ctx)
	if err != nil {
		return err
	}
	c.users.Catalog = settings.Dispenser.Catalog
	c.fleet = fleet.New(settings, observer{c}, c.Log)
	fold := func(record events.Record) error { return c.fleet.Replay(ctx, c.events, record) }
	if err := sideBySide(ctx, c.readHistory, fold); err != nil {
		return fmt.Errorf("replay the log: %w", err)
	}
	c.Log.Debug("the log has been replayed", "commits", c.replayed, "snapshotThrough", c.covered)
	return nil
}

func (c *Controller) readHistory(ctx context.Context, fold func(events.Record) error) error {
	visit := func(record events.Record) error {
		c.replayed++
		return fold(record)
	}
	file, err := c.openSnapshot(ctx)
	if file != nil {
		defer file.Close()
		c.reading, err = file.Cover.Reading, file.Each(visit)
		c.covered = c.reading.Last
	}
	if err != nil {
		return err
	}
	last, err := c.events.Last(ctx)
	if err != nil {
		return err
	}
	_, err = eventlog.Read(ctx, c.events, c.reading.Last, last, func(record events.Record) error {
		c.reading.add(record)
		return visit(record)
	})
	return err
}

// takeIn is for the records that come after the replay, and before the resume.
func (c *Controller) takeIn(record events.Record) error {
	err := c.fleet.Replay(c.life, c.events, record)
	if err == nil {
		c.reading.add(record)
	}
	return err
}

// sideBySide folds on every core, and each entity's records in order.
func sideBySide(ctx context.Context, read func(context.Context, func(events.Record) error) error, fold func(events.Record) error) error {
	const laneLength = 1024
	all, ctx := errgroup.WithContext(ctx)
	lanes, seed := make([]chan events.Record, runtime.GOMAXPROCS(0)), maphash.MakeSeed()
	for i := range lanes {
		lanes[i] = make(chan events.Record, laneLength)
		all.Go(func() error {
			for record := range lanes[i] {
				if err := fold(record); err != nil {
					return err
				}
			}
			return nil
		})
	}
	all.Go(func() error {
		for _, lane := range lanes {
			defer close(lane)
		}
		return read(ctx, func(record events.Record) error {
			select {
			case lanes[maphash.String(seed, record.Key.Name)%uint64(len(lanes))] <- record:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	return all.Wait()
}
