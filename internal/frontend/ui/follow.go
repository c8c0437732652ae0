package ui

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/audit"
)

const (
	redialPause   = 500 * time.Millisecond
	progressEvery = 4096
)

var errLost = errors.New("the connection to the controller is lost")

// A follower keeps the board up with the log.
type follower struct {
	Options
	board    *board
	timeline *timeline
	log      int
}

func newFollower(options Options, to *board) *follower {
	to.update(func(s *snapshot) { s.status.Loading = true })
	return &follower{Options: options, board: to, timeline: newTimeline(options.Since, options.MaxCommits)}
}

// run makes a new connection after each outage. The client would reconnect by itself, but would not
// notice if the log had been replaced meanwhile.
func (f *follower) run(ctx context.Context) error {
	for {
		err := f.followOnce(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if commands.CodeOf(err) == commands.Forbidden {
			return fmt.Errorf("the page needs a user who may read all of the log: %w", err)
		}
		if before, _ := f.board.read(); before.status.Lost == "" {
			f.Warn(err.Error() + "; trying again")
		}
		f.board.update(func(s *snapshot) { s.link, s.status.Lost = nil, err.Error() })
		backoff.Sleep(ctx, redialPause)
	}
}

// followOnce follows the log over one connection, and returns only with an error.
func (f *follower) followOnce(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	config, err := f.Locate()
	if err != nil {
		return err
	}
	config.OnConnection = func(bool) { end(errLost) }
	c, err := client.Connect(config)
	if err != nil {
		return err
	}
	defer c.Close()
	history, err := f.History(c)
	if err != nil {
		return err
	}
	history.Absent = func(_ archive.Entry, err error) error {
		f.note("Pods and nodes that ended long ago are missing: " + err.Error())
		return nil
	}
	err = f.read(&link{life: ctx, client: c, history: history})
	return cmp.Or(context.Cause(ctx), err, errLost)
}

func (f *follower) read(l *link) error {
	if err := f.checkLog(l); err != nil {
		return err
	}
	size, err := l.client.LogSize(l.life)
	if err != nil {
		return err
	}
	f.board.setClock(size.Time)
	go f.board.keepClock(l)
	err = f.take(l, false, func(seq uint64) {
		if seq%progressEvery == 0 {
			f.board.update(func(s *snapshot) { s.status.Loading, s.status.Percent = true, 100*seq/max(size.Last, seq) })
		}
	})
	if err != nil {
		return err
	}
	f.timeline.dropEarly()
	f.publish(l)
	return f.take(l, true, func(uint64) { f.publish(l) })
}

// checkLog starts afresh unless the log still has the last commit that was read. The log's length is
// no test, since a restored log may have grown past that commit.
func (f *follower) checkLog(l *link) error {
	last := f.timeline.last
	if last.Seq == 0 {
		return nil
	}
	for record, err := range l.history.Records(l.life, client.LogOptions{After: last.Seq - 1}) {
		if err != nil && !errors.Is(err, client.ErrRewound) || record.Seq == last.Seq && bytes.Equal(record.Data, last.Data) {
			return err
		}
		break
	}
	f.timeline = newTimeline(f.Since, f.MaxCommits)
	f.log++
	f.board.update(func(s *snapshot) { *s = snapshot{log: f.log, status: status{Loading: true}} })
	f.note(fmt.Sprintf("The log no longer has commit %d as it was, as after a restore, so the timeline has started afresh.", last.Seq))
	return nil
}

func (f *follower) take(l *link, follow bool, taken func(seq uint64)) error {
	for commit, err := range audit.Commits(l.life, l.history, client.LogOptions{After: f.timeline.last.Seq, Follow: follow}) {
		if err != nil {
			return err
		}
		if commit.Unreadable != nil {
			f.note("This build cannot read some commits, so pods and nodes may be missing or show as Quarantined.")
		}
		if !events.Intact(commit.Record.Data) {
			f.note("Some commits have been changed or damaged; cellactor audit verify names the first.")
		}
		f.timeline.add(commit)
		taken(commit.Record.Seq)
	}
	return nil
}

func (f *follower) publish(l *link) {
	t := f.timeline
	if t.full {
		f.note(fmt.Sprintf(
			"The timeline starts later than the log, as it holds at most %d commits; --max-commits changes that.", t.limit))
	}
	f.board.update(func(s *snapshot) {
		s.status, s.link = status{Notices: s.status.Notices}, l
		s.priced, s.start, s.changes = t.ledger.PricesSet, t.start, t.changes
	})
}

// note tells of something once. It is safe for concurrent use.
func (f *follower) note(text string) {
	if now, _ := f.board.read(); !slices.Contains(now.status.Notices, text) {
		f.board.update(func(s *snapshot) { s.status.Notices = append(slices.Clip(s.status.Notices), text) })
		f.Warn(text)
	}
}
