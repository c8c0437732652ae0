// Package indexer keeps the index of the history up with the controller's log, and answers from it.
package indexer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/history/archive"
	"github.com/cellactor/cellactor/internal/history/index"
)

const (
	// maxLag is how many commits the index may lack while nobody asks. A question reads so many in well under a second.
	maxLag = 10_000
	// retryAfter is the pause in the background after a failure.
	retryAfter = time.Minute
	// maxWait is shorter than a client's shortest try. A question that would wait longer is refused, and is asked again.
	maxWait = time.Second
)

// An Indexer reads the log only in large batches, or when it is asked, so that a pod's start never waits for it.
type Indexer struct {
	path    string
	history History
	// hasRoom reports whether the disk has room beyond what the log needs.
	hasRoom func() bool
	log     *slog.Logger

	// requests each get the result of an update that begins after them.
	requests chan chan error
	// failure is that of the last update, unless that was worth a retry.
	failure atomic.Pointer[error]
	// damaged is set by a question. A fault that looks like damage must not have the log read over and over, so remakes are few.
	damaged atomic.Bool
	remakes *rate.Limiter

	mu sync.RWMutex
	// index is nil until the first update, and if the file cannot be made.
	index *index.Index
	// whole says that the index has reached the end of the log since it was opened, and has not been found damaged.
	whole atomic.Bool
}

// New makes an indexer whose file is at a path.
func New(path string, history History, hasRoom func() bool, log *slog.Logger) *Indexer {
	remakes := rate.NewLimiter(rate.Every(time.Hour), 3)
	return &Indexer{path: path, history: history, hasRoom: hasRoom, log: log, requests: make(chan chan error), remakes: remakes}
}

// Run updates the index until ctx ends. followed gives the last commit that the controller has heard of.
func (x *Indexer) Run(ctx context.Context, followed func() uint64) {
	defer x.replace(nil)
	var (
		reached  uint64
		failedAt time.Time
	)
	for ticks := time.Tick(time.Second); ; {
		var waiting []chan error
		select {
		case <-ctx.Done():
			return
		case request := <-x.requests:
			waiting = append(x.takeRequests(), request)
		case <-ticks:
			if followed() < reached+maxLag || time.Since(failedAt) < retryAfter {
				continue
			}
		}
		end := followed()
		err := x.update(ctx)
		if ctx.Err() != nil {
			return
		}
		x.failure.Store(nil)
		if err != nil && commands.CodeOf(err) != commands.Unavailable {
			x.failure.Store(&err)
		}
		if err == nil {
			reached = end
		} else if time.Since(failedAt) >= retryAfter {
			failedAt = time.Now()
			x.log.Warn("the index of the history is behind the log", "error", err)
		}
		for _, request := range waiting {
			request <- err
		}
	}
}

func (x *Indexer) takeRequests() (waiting []chan error) {
	for {
		select {
		case request := <-x.requests:
			waiting = append(waiting, request)
		default:
			return waiting
		}
	}
}

func (x *Indexer) update(ctx context.Context) error {
	err := x.prepare(ctx)
	if err == nil {
		err = x.index.Update(ctx, archive.Joined{Stream: x.history, Remote: x.history}, x.room)
	}
	if err == nil {
		x.whole.Store(true)
	}
	return x.noteDamage(err)
}

func (x *Indexer) room() error {
	if x.hasRoom() {
		return nil
	}
	return errors.New("the disk is nearly full")
}

// noteDamage has a damaged index made again, and turns the error into a reason to ask again.
func (x *Indexer) noteDamage(err error) error {
	if !errors.Is(err, index.ErrDamaged) || !x.damaged.Load() && !x.remakes.Allow() {
		return err
	}
	x.damaged.Store(true)
	x.whole.Store(false)
	return commands.Refuse(commands.Unavailable, "%v, and is being made again", err)
}

// prepare leaves an index of this log. Only Run replaces the index, and so reads it without the lock.
func (x *Indexer) prepare(ctx context.Context) error {
	fresh := x.index == nil
	if fresh {
		if err := x.reopen(index.Open); err != nil {
			return err
		}
	}
	usable := false
	if head, err := x.index.Head(); err == nil && !x.damaged.Swap(false) {
		if usable, err = x.agreesWith(ctx, head, fresh); err != nil {
			x.replace(nil)
			return err
		}
	}
	if usable {
		return nil
	}
	return x.reopen(index.Create)
}

func (x *Indexer) agreesWith(ctx context.Context, head index.Head, fresh bool) (bool, error) {
	// An archive may be given back at any time, and is lost only while the controller is stopped.
	for _, written := range x.history.Cluster().Archives {
		lacked := slices.ContainsFunc(head.Absent, func(a index.Absence) bool { return a.File == written.File })
		if written.From > head.Through || !lacked && !fresh {
			continue
		}
		_, err := x.history.ArchiveSize(ctx, written.File)
		switch code := commands.CodeOf(err); {
		case code == commands.Unavailable:
			return false, err
		case lacked != (code == commands.NotFound):
			return false, nil
		}
	}
	if !fresh || head.Through == 0 {
		return true, nil
	}
	// A restored log may have gone another way. One that had a flaw may have been mended.
	commit, err := x.history.commit(ctx, head.Seq)
	if commands.CodeOf(err) == commands.Unavailable {
		return false, err
	}
	return err == nil && commit.ID == head.ID && head.Flaw == "", nil
}

func (x *Indexer) reopen(open func(path string) (*index.Index, error)) error {
	x.replace(nil)
	if err := x.room(); err != nil {
		return err
	}
	opened, err := open(x.path)
	if err != nil {
		return fmt.Errorf("make the index: %w", err)
	}
	x.replace(opened)
	return nil
}

func (x *Indexer) replace(next *index.Index) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.index != nil {
		x.index.Close()
	}
	x.index = next
	x.whole.Store(false)
}

// ask runs a question on an index that has every commit from before it, or else has the page say that it is incomplete.
func (x *Indexer) ask(ctx context.Context, scope commands.Scope, page *commands.HistoryPage, question func(*index.Index) error) error {
	var behind error
	if scope.Continue == "" || !x.whole.Load() {
		behind = x.catchUp(ctx)
	}
	if commands.CodeOf(behind) == commands.Unavailable {
		return behind
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	if behind != nil {
		page.Incomplete = "the index of the history is behind the log: " + behind.Error()
		return nil
	}
	if !x.whole.Load() {
		return errReading
	}
	return x.noteDamage(question(x.index))
}

var errReading = commands.Refuse(commands.Unavailable, "the controller is reading the log into its index of the history")

func (x *Indexer) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	done := make(chan error, 1)
	for requests := x.requests; ; requests = nil {
		select {
		case requests <- done:
		case err := <-done:
			return err
		case <-ctx.Done():
			// An update that fails slowly would have the question asked for ever.
			if failure := x.failure.Load(); failure != nil {
				return *failure
			}
			return errReading
		}
	}
}
