package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// ErrGap is wrapped by the error of a read that cannot go on where it left off.
var ErrGap = errors.New("the stream lacks a commit")

// LogOptions say what to read of the log.
type LogOptions struct {
	// Entity keeps to the commits that have each of its parts: a kind, a namespace, a name.
	Entity events.Key
	// After is the sequence of the last commit that the reader already has.
	After uint64
	// Since, if set, leaps over what was stored before it. It has no effect with After.
	Since time.Time
	// Follow waits for new commits until the context ends.
	Follow bool
	// Whole fails with ErrGap rather than pass over a commit that an archive has taken
	// from the stream. It has no effect with Entity.
	Whole bool
}

// Log yields the commits of the event log in order, each once, through any outage.
func (c *Client) Log(ctx context.Context, options LogOptions) iter.Seq2[events.Commit, error] {
	return func(yield func(events.Commit, error) bool) {
		for record, err := range c.Records(ctx, options) {
			var commit events.Commit
			if err == nil {
				commit, err = events.Decode(record.Seq, record.Data)
			}
			if !yield(commit, err) || err != nil {
				return
			}
		}
	}
}

// Records is Log, with the commits as they are stored.
func (c *Client) Records(ctx context.Context, options LogOptions) iter.Seq2[events.Record, error] {
	return func(yield func(events.Record, error) bool) {
		subject, err := subjectOf(options.Entity)
		if err != nil {
			finish(yield, err)
			return
		}
		emit, last := emitter(yield), options.After
		whole := options.Whole && options.Entity == events.Key{}
		if whole && last > 0 {
			if err := c.requireCommit(ctx, last); err != nil {
				finish(yield, err)
				return
			}
		}
		log := cursor{client: c, stream: events.Stream, subject: subject, last: options.After, since: options.Since, readAhead: jetstream.PullMaxBytes(logReadAhead)}
		log.handle = func(seq uint64, message jetstream.Msg) error {
			if whole && seq != last+1 && (last > 0 || options.Since.IsZero()) {
				return fmt.Errorf("%w: commit %d is followed by commit %d", ErrGap, last, seq)
			}
			key, err := events.ParseSubject(message.Subject())
			if last = seq; err != nil || !options.Entity.Covers(key) {
				return err
			}
			return emit(events.Record{Key: key, Seq: seq, Data: message.Data()})
		}
		if options.Follow {
			finish(yield, log.follow(ctx))
		} else {
			finish(yield, log.drain(ctx))
		}
	}
}

const (
	everyCommit = events.SubjectPrefix + ">"
	// logReadAhead is in bytes, and has room for the largest commit.
	logReadAhead = 2 << 20
)

func (c *Client) requireCommit(ctx context.Context, seq uint64) error {
	size, err := c.LogSize(ctx)
	if err == nil && size.Last < seq {
		return fmt.Errorf("%w: it ends with commit %d, before commit %d, so it has been restored or is another", ErrGap, size.Last, seq)
	}
	return err
}

// subjectOf gives a filter that lets through at least what the key covers.
func subjectOf(key events.Key) (string, error) {
	// A name must not act as a wildcard.
	for _, part := range []string{string(key.Kind), key.Namespace, strings.ToLower(key.Name)} {
		if part != "" && len(validation.IsDNS1123Subdomain(part)) > 0 || strings.Contains(string(key.Kind)+key.Namespace, ".") {
			return "", commands.Refuse(commands.Invalid, "%q is not a valid name", key)
		}
	}
	kind, name := cmp.Or(string(key.Kind), "*"), cmp.Or(events.Token(key.Name), "*")
	switch {
	case key.Namespace != "" || key.Kind.Namespaced():
		return events.SubjectPrefix + kind + "." + cmp.Or(key.Namespace, "*") + "." + name, nil
	case key.Kind != "":
		return events.SubjectPrefix + kind + "." + name, nil
	}
	return everyCommit, nil
}

// LogSize is how much the stream holds.
type LogSize struct {
	// Last is the sequence of the newest commit. Commits is less by those that have been archived away.
	Last, Commits, Bytes uint64
}

// LogSize measures the stream.
func (c *Client) LogSize(ctx context.Context) (size LogSize, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		stream, err := c.js.Stream(ctx, events.Stream)
		if err == nil {
			state := stream.CachedInfo().State
			size = LogSize{Last: state.LastSeq, Commits: state.Msgs, Bytes: state.Bytes}
		}
		return err
	})
	return size, err
}
