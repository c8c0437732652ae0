// Package recovery rebuilds the state from the snapshot and the log, follows the log, and finds what the store has lost.
package recovery

import (
	"context"
	"fmt"
	"hash/maphash"
	"log/slog"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

// A History is the log as one controller has read it. Open comes first, and then Replay.
type History struct {
	Dir datadir.Dir
	// Servers is empty for the embedded server.
	Servers string
	// AcceptDamage lets the controller go on, paused, with a log that has lost commits.
	AcceptDamage bool
	Log          *slog.Logger

	events   *eventlog.JetStream
	registry *registry.Registry
	reading  reading
	// seen is the mark from before the replay.
	seen mark
	// streamEnd is the last sequence that the stream had counted at the replay.
	streamEnd uint64
	// covered is where the snapshot ended that the replay began with, and replayed counts the commits that it read.
	covered  uint64
	replayed int64
	followed atomic.Uint64
	// endConsumer, if set, ends the consumer that Follow is reading.
	endConsumer atomic.Pointer[context.CancelFunc]
}

// Replayed counts the commits that Replay has read.
func (h *History) Replayed() int64 { return h.replayed }

// Followed is the last commit that has been heard of since Follow.
func (h *History) Followed() uint64 { return h.followed.Load() }

// Replay reads the snapshot and the rest of the log before any actor runs, so that none acts on part of it.
func (h *History) Replay(ctx context.Context, into *registry.Registry) error {
	h.registry = into
	fold := func(record events.Record) error { return into.Replay(ctx, h.events, record) }
	if err := sideBySide(ctx, h.readHistory, fold); err != nil {
		return fmt.Errorf("replay the log: %w", err)
	}
	h.Log.Debug("the log has been replayed", "commits", h.replayed, "snapshotThrough", h.covered)
	return nil
}

func (h *History) readHistory(ctx context.Context, fold func(events.Record) error) error {
	visit := func(record events.Record) error {
		h.replayed++
		return fold(record)
	}
	file, err := h.openSnapshot(ctx)
	if file != nil {
		defer file.Close()
		h.reading, err = file.Cover.Reading, file.Each(visit)
		h.covered = h.reading.Last
	}
	if err != nil {
		return err
	}
	if h.streamEnd, err = h.events.Last(ctx); err != nil {
		return err
	}
	_, err = eventlog.Read(ctx, h.events, h.reading.Last, h.streamEnd, func(record events.Record) error {
		h.reading.add(record)
		return visit(record)
	})
	return err
}

// takeIn is for the records that come after the replay, and before the actors start.
func (h *History) takeIn(ctx context.Context, record events.Record) error {
	err := h.registry.Replay(ctx, h.events, record)
	if err == nil {
		h.reading.add(record)
	}
	return err
}

// CatchUp reads what has come since the replay. The actors must not have started.
func (h *History) CatchUp(ctx context.Context) error {
	return h.events.CatchUp(ctx, h.reading.Last, func(record events.Record) error { return h.takeIn(ctx, record) })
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
