package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/checkpoint"
	"github.com/cellactor/cellactor/internal/fleet"
	"github.com/cellactor/cellactor/internal/protocol"
	"github.com/cellactor/cellactor/internal/reactor"
	"github.com/cellactor/cellactor/internal/shell"
)

// freeAtOnce is how many stubs share their disk syncs.
const freeAtOnce = 256

// archiving is the latest job of freeing an archive's space. It keeps nothing that a
// repeat after a crash would not find again.
type archiving struct {
	mu       sync.Mutex
	written  events.ArchiveWritten
	running  bool
	progress commands.Archiving
	err      error
}

func (a *archiving) update(change func(*commands.Archiving)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.progress)
}

func (a *archiving) isRunning() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.running
}

// Archive implements gateway.Cluster.
func (c *Controller) Archive(written events.ArchiveWritten, origin reactor.Origin) (commands.Archiving, error) {
	a := &c.archiving
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.written == written && a.err != nil:
		a.written = events.ArchiveWritten{} // The next try starts afresh.
		return a.progress, a.err
	case a.written == written:
		return a.progress, nil
	case a.running:
		return commands.Archiving{}, commands.Refuse(commands.Unavailable, "the space of the archive %s is still being freed", a.written.File)
	}
	a.written, a.running, a.progress, a.err = written, true, commands.Archiving{}, nil
	go func() {
		err := c.archive(written, origin)
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.running, a.progress.Done, a.err = false, err == nil, err; c.life.Err() != nil {
			a.err = commands.Refuse(commands.Unavailable, "the controller is stopping")
		}
	}()
	return a.progress, nil
}

func (c *Controller) archive(written events.ArchiveWritten, origin reactor.Origin) error {
	before, err := c.events.Bytes(c.life)
	if err == nil {
		err = c.checkArchive(written)
	}
	if err == nil {
		_, err = c.ask(protocol.RecordArchive{ArchiveWritten: written}, origin)
	}
	if err == nil {
		err = c.free(written.Through, origin)
	}
	if err != nil {
		return err
	}
	after, err := c.events.Bytes(c.life)
	c.archiving.update(func(p *commands.Archiving) { p.BytesBefore, p.BytesAfter = before, after })
	return err
}

// checkArchive holds the digest against the log, so that no space is freed for a file
// that was made from anything else.
func (c *Controller) checkArchive(written events.ArchiveWritten) error {
	known := c.fleet.Cluster()
	if written.From != known.LastArchive().Through+1 {
		return nil // It is a repeat, or will be refused.
	}
	at, err := checkpoint.EndOf(known.LastArchive())
	if err != nil {
		return err
	}
	switch last, err := c.events.Last(c.life); {
	case err != nil:
		return err
	case written.Through > last:
		return commands.RefuseField("through", "the log ends with commit %d", last)
	}
	_, err = eventlog.Read(c.life, c.events, at.Seq, written.Through, func(record events.Record) error {
		at = at.Next(record)
		return nil
	})
	switch {
	case err != nil:
		return err
	case at.Hex() != written.Digest:
		return commands.RefuseField("digest", "is not that of this log up to commit %d", written.Through)
	}
	return nil
}

func (c *Controller) free(through uint64, origin reactor.Origin) error {
	census, err := c.events.Census(c.life)
	if err != nil {
		return err
	}
	closed, err := c.fleet.Closed(c.life, c.events, through)
	if err != nil {
		return err
	}
	now := time.Now()
	closed = slices.DeleteFunc(closed, func(entity fleet.Closed) bool {
		return entity.Archived && census[entity.Key] <= entity.Keeps(through, now)
	})
	c.archiving.update(func(p *commands.Archiving) { p.Closed = len(closed) })
	for some := range slices.Chunk(closed, freeAtOnce) {
		var stubs errgroup.Group
		for i := range some {
			stubs.Go(func() error { return c.stub(&some[i], through, origin) })
		}
		if err := stubs.Wait(); err != nil {
			return err
		}
		for _, entity := range some {
			var dropped uint64
			if entity.Archived {
				keeps := entity.Keeps(through, now)
				if err := c.remove(func() error { return c.events.Purge(c.life, entity.Key, entity.Seq-keeps) }); err != nil {
					return err
				}
				if dropped = census[entity.Key]; entity.Seq <= through {
					dropped -= keeps
				}
			}
			c.archiving.update(func(p *commands.Archiving) { p.Freed, p.Dropped = p.Freed+1, p.Dropped+dropped })
		}
	}
	return nil
}

// stub has an entity commit one, unless it has, or has come back to life.
func (c *Controller) stub(entity *fleet.Closed, through uint64, origin reactor.Origin) error {
	if entity.Archived {
		return nil
	}
	switch accepted, err := c.ask(shell.Archive{Key: entity.Key, Through: through}, origin); {
	case commands.CodeOf(err) == commands.Conflict:
	case err != nil:
		return err
	default:
		entity.Seq, entity.Time, entity.Archived = accepted.Seq, time.Now(), !accepted.Unchanged
	}
	return nil
}

// ask sends an entity a command of the controller's own.
func (c *Controller) ask(command reactor.Message, origin reactor.Origin) (shell.Accepted, error) {
	ctx, cancel := context.WithTimeout(c.life, reactor.DefaultTimeout)
	defer cancel()
	result, err := c.system.Ask(ctx, command, origin)()
	accepted, _ := result.(shell.Accepted)
	return accepted, err
}
