// Package denials takes the requests that users were denied to the log. No refusal waits for that.
package denials

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/cellactor/cellactor/actors/denial"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

const (
	// maxWaiting bounds one user's denials in memory. Any more are only counted.
	maxWaiting = denial.Burst
	// maxKeptBody is the largest body that may wait behind another denial.
	maxKeptBody = 16 << 10
	retryEvery  = 250 * time.Millisecond
	// partingWithin bounds what a controller's stop waits for the log.
	partingWithin = 2 * time.Second
)

// A Commit sends an entity a command, and waits for as long as ctx lasts.
type Commit func(context.Context, reactor.Message, reactor.Origin) error

// A Recorder has a goroutine for each user who has denials waiting. It is safe for concurrent use.
type Recorder struct {
	commit  Commit
	hasRoom func() bool
	life    context.Context
	end     context.CancelFunc
	closing chan struct{}
	workers sync.WaitGroup

	mu     sync.Mutex
	closed bool
	// waiting has each user's denials, the oldest first, apart from the one that the user's goroutine has in hand.
	waiting map[string][]waiting
}

// A waiting denial is described only in its turn, so that a flood costs no parsing.
type waiting struct {
	describe func() events.CommandDenied
	omitted  int64
}

// New makes a Recorder, which holds its denials back while hasRoom reports false.
func New(commit Commit, hasRoom func() bool) *Recorder {
	r := &Recorder{commit: commit, hasRoom: hasRoom, closing: make(chan struct{}), waiting: map[string][]waiting{}}
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

// NoteRequest takes a denied command, query or request of a session. It does not block.
func (r *Recorder) NoteRequest(user events.User, subject string, body []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, busy := r.waiting[user.Name]; busy && len(body) > maxKeptBody {
		body = nil
	}
	r.add(user.Name, func() events.CommandDenied { return describe(user, subject, body) })
}

// Note takes any other denial. It does not block.
func (r *Recorder) Note(user events.User, denied events.CommandDenied) {
	r.mu.Lock()
	defer r.mu.Unlock()
	denied = sanitized(denied)
	r.add(user.Name, func() events.CommandDenied { return denied })
}

func (r *Recorder) add(user string, describe func() events.CommandDenied) {
	if r.closed {
		return
	}
	queue, busy := r.waiting[user]
	if len(queue) == maxWaiting {
		last := &queue[len(queue)-1]
		*last = waiting{describe, last.omitted + 1}
		return
	}
	r.waiting[user] = append(queue, waiting{describe: describe})
	if !busy {
		r.workers.Go(func() { r.work(user) })
	}
}

func (r *Recorder) work(user string) {
	for {
		next, found := r.take(user)
		if !found {
			return
		}
		r.record(user, next.event())
	}
}

func (w waiting) event() events.CommandDenied {
	denied := sanitized(w.describe())
	denied.Omitted = w.omitted
	return denied
}

func (r *Recorder) take(user string) (next waiting, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	queue := r.waiting[user]
	if len(queue) == 0 || r.life.Err() != nil {
		delete(r.waiting, user)
		return waiting{}, false
	}
	next = queue[0]
	queue[0] = waiting{} // Its body may be large.
	r.waiting[user] = queue[1:]
	return next, true
}

// record repeats one request ID, so that a try whose outcome is unknown is not counted twice.
func (r *Recorder) record(user string, denied events.CommandDenied) {
	command := denial.Record{Key: events.DenialKey(user, time.Now()), Denied: denied}
	origin := reactor.Origin{By: user, Cause: "request:" + denied.Subject, Request: rand.Text()}
	for r.life.Err() == nil {
		if !r.hasRoom() {
			if r.pause() {
				return
			}
			continue
		}
		err := r.commit(r.life, command, origin)
		if err == nil {
			return
		}
		closing := r.pause()
		switch {
		case commands.CodeOf(err) == commands.Conflict:
			command.Denied.Omitted += r.drop(user)
			command.Parting = closing
		case closing:
			return
		}
	}
}

// pause reports whether the recorder is being closed, and is then cut short.
func (r *Recorder) pause() (closing bool) {
	select {
	case <-r.closing:
		return true
	case <-time.After(retryEvery):
		return false
	}
}

// drop leaves out all of a user's denials that wait, and counts them.
func (r *Recorder) drop(user string) (count int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.waiting[user] {
		count += 1 + w.omitted
	}
	r.waiting[user] = nil
	return count
}

// Close records what waits, if the log takes it soon.
func (r *Recorder) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	close(r.closing)
	defer r.end()
	defer time.AfterFunc(partingWithin, r.end).Stop()
	r.workers.Wait()
}
