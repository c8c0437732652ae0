// Package reactortest is an Env whose clock and answers a test controls.
package reactortest

import (
	"container/heap"
	"log/slog"
	"strconv"
	"time"

	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// A Sent message waits for the test to answer it.
type Sent struct {
	Message reactor.Message
	Reply   reactor.Reply
	Timeout time.Duration
}

// Env is a reactor.Env that several reactors may share. Its zero value is ready.
type Env struct {
	elapsed  time.Duration
	timers   timers
	sequence int
	sent     []Sent
}

// Advance moves the clock, and runs the timers that fall due on the way.
func (e *Env) Advance(by time.Duration) {
	until := e.elapsed + by
	for len(e.timers) > 0 && e.timers[0].due <= until {
		next := heap.Pop(&e.timers).(*timer)
		e.elapsed = next.due
		if next.run != nil {
			next.run()
		}
	}
	e.elapsed = until
}

// Take gives what has been sent since the last Take.
func (e *Env) Take() (sent []Sent) {
	sent, e.sent = e.sent, nil
	return sent
}

// Now implements reactor.Env.
func (e *Env) Now() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(e.elapsed) }

// NewID implements reactor.Env.
func (e *Env) NewID() string {
	e.sequence++
	return "id-" + strconv.Itoa(e.sequence)
}

// Call implements reactor.Env. A call never times out by itself.
func (e *Env) Call(call reactor.Call, reply reactor.Reply) reactor.Cancel {
	e.sent = append(e.sent, Sent{call.Message, func(result reactor.Result, err error) { reply(result, err) }, call.Timeout})
	return func() { reply = reactor.NoReply }
}

// After implements reactor.Env.
func (e *Env) After(wait time.Duration, run func()) reactor.Cancel {
	e.sequence++
	t := &timer{e.elapsed + max(wait, 0), e.sequence, run}
	heap.Push(&e.timers, t)
	return func() { t.run = nil }
}

// Tell implements reactor.Env.
func (e *Env) Tell(_ reactor.Address, message reactor.Message) {
	e.sent = append(e.sent, Sent{Message: message, Reply: reactor.NoReply})
}

// Crashes implements reactor.Env.
func (*Env) Crashes() int { return 0 }

// Retire implements reactor.Env.
func (*Env) Retire() {}

// Log implements reactor.Env.
func (*Env) Log() *slog.Logger { return slog.New(slog.DiscardHandler) }

// Tell hands a reactor a message that needs no answer.
func Tell(r reactor.Reactor, message reactor.Message) {
	r.Receive(reactor.Request{Message: message, Reply: reactor.NoReply})
}

type timer struct {
	due   time.Duration
	order int
	run   func()
}

type timers []*timer

func (ts timers) Len() int      { return len(ts) }
func (ts timers) Swap(i, j int) { ts[i], ts[j] = ts[j], ts[i] }
func (ts timers) Less(i, j int) bool {
	return ts[i].due < ts[j].due || ts[i].due == ts[j].due && ts[i].order < ts[j].order
}
func (ts *timers) Push(t any) { *ts = append(*ts, t.(*timer)) }
func (ts *timers) Pop() any {
	last := (*ts)[len(*ts)-1]
	*ts = (*ts)[:len(*ts)-1]
	return last
}
