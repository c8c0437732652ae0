// Package election chooses the active controller. It keeps the others out of its way;
// what makes two at once harmless is the log's conditional appends.
//
// No clocks are compared. The holder counts a term from when it sent a renewal, and a
// standby from when it first saw that.
package election

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/system/failover"
)

// Stream holds the last renewal.
const Stream = "CELL_LEASE"

const (
	subject = "cell.lease"

	term       = 2 * time.Second
	renewEvery = term / 5
	lookEvery  = 100 * time.Millisecond
	callLimit  = time.Second
	// maxLag is how many renewals a server that has been cut off can miss, and still answer.
	maxLag = 50
)

var (
	// ErrLost says that another controller has taken over, or that the servers have lost the lease or gone back in time.
	ErrLost = errors.New("this controller no longer has the lease")
	// ErrDown says that the active controller has ended all pods and cells, and stopped.
	ErrDown = errors.New("the active controller has gone down")
)

// A Claim is what the lease holds.
type Claim struct {
	// Holder is unique to one start of one controller, and empty once that has let go.
	Holder string `json:"holder,omitempty"`
	// Site is what controllers must have in common to stand in for each other.
	Site map[string]string `json:"site,omitempty"`
	Down bool              `json:"down,omitempty"`
}

// A Lease is one controller's side of it. Only Valid is safe for concurrent use.
type Lease struct {
	js     jetstream.JetStream
	stream jetstream.Stream
	own    Claim
	watch  failover.Watch
	seq    uint64
	// highest is the latest renewal seen. If the stream goes back from it, so may the log have.
	highest uint64
	until   atomic.Pointer[time.Time]
}

// Open makes the stream if there is none.
func Open(ctx context.Context, js jetstream.JetStream, replicas int, own Claim) (*Lease, error) {
	stream, err := js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name: Stream, Description: "Which of cellactor's controllers is active",
		Subjects: []string{subject}, Storage: jetstream.FileStorage, MaxMsgsPerSubject: 1, Replicas: replicas,
	})
	if err != nil {
		return nil, fmt.Errorf("open the stream %s: %w", Stream, err)
	}
	return &Lease{
		js: js, stream: stream, own: own, watch: failover.Watch{Conn: js.Conn(), After: failover.ElectionTimeout, ChecksPeers: true},
	}, nil
}

// Valid reports whether no other controller can have the lease now.
func (l *Lease) Valid() bool {
	until := l.until.Load()
	return until != nil && time.Now().Before(*until)
}

// Acquire waits until the lease is let go or runs out, and takes it. Each holder that
// is seen to renew it goes to standBy, whose error ends the wait.
func (l *Lease) Acquire(ctx context.Context, standBy func(Claim) error) error {
	var (
		seen   uint64
		since  time.Time
		holder string
	)
	for looked := false; ; {
		claim, seq, err := l.read(ctx)
		switch {
		case errors.Is(err, ErrLost):
			return err
		case err != nil: // The holder may not have been able to renew it either.
			since = time.Time{}
		case looked && seq != seen && claim.Down:
			return ErrDown
		case claim.Holder == "" || claim.Holder == l.own.Holder || seq == seen && !since.IsZero() && time.Since(since) >= term:
			l.seq = seq
			if err := l.write(ctx, l.own); err == nil || errors.Is(err, ErrLost) {
				return err
			}
		case looked && seq != seen && claim.Holder != holder:
			holder, err = claim.Holder, standBy(claim)
			if err != nil {
				return err
			}
		}
		if err == nil && (seq != seen || since.IsZero()) {
			seen, since, looked = seq, time.Now(), true
		}
		if !backoff.Sleep(ctx, lookEvery) {
			return ctx.Err()
		}
	}
}

// Keep renews the lease until ctx ends or it is lost. It calls lapsed whenever Valid may have changed.
func (l *Lease) Keep(ctx context.Context, lapsed func()) error {
	for wait := renewEvery; backoff.Sleep(ctx, wait); {
		before := *l.until.Load()
		switch err := l.write(ctx, l.own); {
		case err == nil:
			wait = renewEvery
		case errors.Is(err, ErrLost) || !l.stillOurs(ctx):
			l.until.Store(nil)
			return ErrLost
		default:
			wait = lookEvery
		}
		if time.Now().After(before) {
			lapsed()
		}
	}
	return ctx.Err()
}

// stillOurs also finds a renewal that was stored, and not acknowledged. In doubt it says yes.
func (l *Lease) stillOurs(ctx context.Context) bool {
	switch claim, seq, err := l.read(ctx); {
	case err != nil:
		return !errors.Is(err, ErrLost)
	case claim.Holder != l.own.Holder:
		return seq < l.seq // That is the word of a server that is behind.
	default:
		l.seq = seq
		return true
	}
}

// Release lets a standby take over at once or, with down, stop. If it fails, the lease runs out.
func (l *Lease) Release(down bool) {
	held, ctx := l.until.Swap(nil) != nil, context.Background()
	if held && l.write(ctx, Claim{Down: down}) != nil && l.stillOurs(ctx) {
		_ = l.write(ctx, Claim{Down: down})
	}
}

func (l *Lease) read(ctx context.Context) (claim Claim, seq uint64, err error) {
	err = l.call(ctx, func(ctx context.Context) error {
		last, err := l.stream.GetLastMsgForSubject(ctx, subject)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		seq = last.Sequence
		return json.Unmarshal(last.Data, &claim)
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && seq+maxLag < l.highest {
		return claim, seq, ErrLost
	}
	l.highest = max(l.highest, seq)
	return claim, seq, err
}

func (l *Lease) write(ctx context.Context, claim Claim) error {
	until := time.Now().Add(term)
	text, _ := json.Marshal(claim) // It holds only text.
	return l.call(ctx, func(ctx context.Context) error {
		ack, err := l.js.Publish(ctx, subject, text, jetstream.WithExpectLastSequencePerSubject(l.seq), jetstream.WithRetryAttempts(0))
		if err != nil {
			return err
		}
		if ack.Sequence <= l.highest {
			return ErrLost
		}
		l.seq, l.highest = ack.Sequence, ack.Sequence
		if claim.Holder != "" {
			l.until.Store(&until)
		}
		return nil
	})
}

func (l *Lease) call(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	sent := time.Now()
	err := request(ctx)
	if err == nil {
		l.watch.Answered()
	} else {
		l.watch.Unanswered(sent)
	}
	return err
}
